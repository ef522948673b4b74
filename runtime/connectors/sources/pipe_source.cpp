// The `stdin` source, and a named pipe with `follow`.
#include <fcntl.h>
#include <unistd.h>

#include "runtime/connectors/sources/file_position.hpp"
#include "runtime/connectors/sources/logged_connector.hpp"
#include "runtime/connectors/sources/stream_reader.hpp"

namespace weir {
namespace {

class PipeSource final : public LoggedConnector {
 public:
  PipeSource(const SetupPtr& setup, SavedPositions saved, Descriptor input, std::string name)
      : LoggedConnector(setup, saved, {.bad_rows = Piece::BadRows::by_on_error}),
        input_(std::move(input)),
        origin_(std::make_shared<Origin>(Origin{name})),
        logged_as_{std::move(name) + " (an earlier run's)", 0},
        cutter_(*setup) {}

  /// Reading starts only now, so that a job that fails to start has taken nothing from the pipe.
  void start() override {
    auto deliver = [this](Records records, StreamReader::State state) {
      if (!records.empty()) offer_or_fail(Piece::of(std::move(records), {}, origin_), logged_as_);
      if (state == StreamReader::State::ended) end_input();
    };
    reader_.emplace(std::move(input_), Compression::none, std::move(cutter_), read_size(*setup()), inbox(),
                    deliver);
  }

  bool takes_from_senders() const override { return true; }
  void drain() override { reader_->drain(); }

 private:
  Descriptor input_;
  std::shared_ptr<Origin> origin_;
  Origin logged_as_;
  RecordCutter cutter_;
  std::optional<StreamReader> reader_;
};

}  // namespace

ConnectorPtr open_stdin(const SetupPtr& setup, SavedPositions saved) {
  Descriptor input(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input");
  if (!input) fail_on_file("read", "standard input");
  return std::make_unique<PipeSource>(setup, saved, std::move(input), "stdin");
}

ConnectorPtr open_followed_pipe(const SetupPtr& setup, SavedPositions saved) {
  std::string path = setup->settings().text("path");
  // Being a writer too, the source sees no end of input when the others close the pipe.
  return std::make_unique<PipeSource>(setup, saved, Descriptor::open(path, O_RDWR),
                                      name_of_file(*setup, path));
}

}  // namespace weir
