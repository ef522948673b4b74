#include "runtime/formats/framer.hpp"

#include <fmt/core.h>

#include <cstring>

#include "dsl/limits.hpp"
#include "runtime/formats/scan.hpp"
#include "runtime/formats/stream_start.hpp"
#include "runtime/formats/text.hpp"

namespace weir {
namespace {

constexpr auto npos = std::string_view::npos;

[[noreturn]] void refuse_long_record(std::string_view hint) {
  throw Failure(fmt::format("a record is longer than the limit of {} MiB{}",
                            limits::record_bytes / limits::mebibyte, hint));
}

}  // namespace

struct Framer::State {
  DecoderPtr decoder;
  LayoutPtr layout;
  /// How much of what was left over has been searched, and what that search knows.
  std::size_t searched = 0;
  bool has_quotes = false;
  CsvRecordScan record;
  BraceScan braces;
  /// The last byte of a JSON array so far, white space aside.
  char last_byte = ']';
  /// How many bytes the start was last tried with.
  std::size_t tried = 0;

  std::optional<StreamStart> try_start(std::string_view bytes, Input input) {
    // Each try begins again, so a long start is tried only as it doubles, and when its first line ends.
    constexpr std::size_t short_start = 64 << 10;
    bool first_line_ends = searched != npos && bytes.find('\n', searched) != npos;
    searched = first_line_ends || searched == npos ? npos : bytes.size();
    bool over = bytes.size() > limits::record_bytes;
    bool due = bytes.size() <= short_start || bytes.size() >= 2 * tried || first_line_ends || over;
    if (input == Input::open && !due) return std::nullopt;
    tried = bytes.size();
    auto start = read_stream_start(decoder->shape(), bytes, input);
    if (!start && over) refuse_long_record("");
    if (start) searched = 0;
    return start;
  }

  std::size_t whole_lines(std::string_view text) const {
    const void* last = memrchr(text.data() + searched, layout->line_end, text.size() - searched);
    return last == nullptr ? 0 : static_cast<std::size_t>(static_cast<const char*>(last) - text.data()) + 1;
  }

  std::size_t whole_csv_records(std::string_view text) {
    has_quotes = has_quotes || text.find('"', searched) != npos;
    if (!has_quotes) return whole_lines(text);
    std::size_t whole = 0;
    while (auto size = record.find_end(text.substr(whole), *layout, Input::open)) {
      whole = scan_csv_run(text, whole + *size + 1, *layout, nullptr).end;
      record = {};
    }
    if (whole != 0 && text.find('"', whole) == npos) {
      has_quotes = false;
      record = {};
    }
    return whole;
  }

  /// `text` starts with what was left over.
  std::size_t whole_records(std::string_view text) {
    if (text.size() == searched) return 0;
    std::size_t whole = 0;
    if (layout->form == Layout::Form::csv) {
      whole = whole_csv_records(text);
    } else if (layout->form == Layout::Form::json_lines) {
      whole = whole_lines(text);
    } else if (std::size_t last = braces.last_close(text.substr(searched))) {
      whole = searched + last;
    }
    searched = text.size() - whole;
    return whole;
  }

  /// Searches a limit's worth at a time, so that no record can be longer.
  std::size_t whole_records_within_limit(std::string_view text) {
    constexpr std::size_t longest = limits::record_bytes + 1;
    std::size_t whole = 0;
    while (text.size() - whole >= longest) {
      std::size_t more = whole_records(text.substr(whole, longest));
      if (more == 0) refuse_long_record(record.in_quotes() ? "; a quote may not be closed" : "");
      whole += more;
    }
    return whole + whole_records(text.substr(whole));
  }

  void check_array_end(std::string_view fresh, Input input) {
    if (std::string_view text = trimmed(fresh); !text.empty()) last_byte = text.back();
    if (input == Input::ended && last_byte != ']')
      throw Failure("the JSON array is not closed; the input may be cut short");
  }
};

Framer::Framer(DecoderPtr decoder, LayoutPtr layout)
    : state_(std::make_unique<State>(State{std::move(decoder), std::move(layout)})) {}
Framer::Framer(Framer&&) noexcept = default;
Framer& Framer::operator=(Framer&&) noexcept = default;
Framer::~Framer() = default;

const LayoutPtr& Framer::layout() const { return state_->layout; }

Frame Framer::next(std::string_view bytes, Input input) {
  State& state = *state_;
  Frame frame;
  if (!state.layout) {
    std::optional<StreamStart> start = state.try_start(bytes, input);
    if (!start) return frame;
    frame.skip = start->size;
    frame.skipped_lines = count_bytes(bytes.substr(0, frame.skip), start->layout.line_end);
    state.layout = std::make_shared<const Layout>(std::move(start->layout));
    bytes.remove_prefix(frame.skip);
  }
  if (state.layout->form == Layout::Form::json_array)
    state.check_array_end(bytes.substr(state.searched), input);
  if (input == Input::open || bytes.size() > limits::record_bytes)
    frame.size = state.whole_records_within_limit(bytes);
  if (input == Input::ended) {
    frame.size = bytes.size();
    state = {std::move(state.decoder), std::move(state.layout)};
  }
  return frame;
}

}  // namespace weir
