// The two halves of Decoder. With `messages`, only they are read; otherwise all of `text` is.
#pragma once

#include "runtime/formats/batch_builder.hpp"

namespace weir {

Decoded read_csv(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text,
                 Messages messages, const Layout& layout);

Decoded read_json(const Decoder::Shape& shape, const BufferPtr& buffer, std::string_view text,
                  Messages messages, const Layout& layout);

}  // namespace weir
