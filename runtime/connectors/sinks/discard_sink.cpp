#include "runtime/connectors/sinks/sinks.hpp"

namespace weir {
namespace {

class DiscardSink final : public Sink {
 public:
  std::unique_ptr<Encoder> make_encoder() const override { return nullptr; }
  void begin(const Saved&, std::stop_token) override {}
  void write(const BatchPtr&, const BufferPtr&, std::stop_token) override {}
  void flush(std::stop_token) override {}
  void prepare(Epoch, Cut, std::stop_token) override {}
  std::string saved() const override { return {}; }
  void commit(Epoch, std::stop_token) override {}
};

}  // namespace

std::unique_ptr<Sink> open_discard_sink(const ConnectorContext&, const Saved&) {
  return std::make_unique<DiscardSink>();
}

}  // namespace weir
