// Drives sinks as their actor does, in a temporary folder.
#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <sstream>

#include "dsl/compile.hpp"
#include "runtime/connectors/sink.hpp"

namespace weir {

enum class Run : std::uint8_t { bounded, live, bounded_with_state, live_with_state };

class SinkRig {
 public:
  SinkRig() {
    std::string pattern = std::filesystem::temp_directory_path() / "weir-sinks-XXXXXX";
    folder = ::mkdtemp(pattern.data());
  }
  SinkRig(const SinkRig&) = delete;
  SinkRig& operator=(const SinkRig&) = delete;
  ~SinkRig() { std::filesystem::remove_all(folder); }

  Compiled compiled(const std::string& keys) const {
    bool live = run == Run::live || run == Run::live_with_state;
    return compile(
        {"[source.in]\n" +
             std::string(live ? "type = 'stdin'\nformat = 'json'" : "type = 'file'\npath = 'in.json'") +
             "\ncolumns = " + columns + "\n[sink.out]\ninput = 'in'\n" + keys,
         folder / "job.toml"});
  }

  /// Drops the present sink, as a crash would, and opens another from the last checkpoint.
  void open(const std::string& keys) {
    sink.reset();
    Compiled job = compiled(keys);
    REQUIRE_MESSAGE(job.plan, job.report);
    ConnectorContext context{.step = {job.plan, 1}, .clock = clock, .lineage = "test", .fresh = fresh};
    context.log = [this](Severity, const std::string&, const std::string& message) {
      said.push_back(message);
    };
    if (run == Run::bounded_with_state || run == Run::live_with_state) context.state_dir = folder / "state";
    fields_ = context.step->input.fields;
    sink = open_sink(context, saved);
    encoder_ = sink->make_encoder();
    sink->begin(saved, stop.get_token());
  }

  void write(const std::vector<Row>& rows) {
    BatchPtr batch = share(batch_of(fields_, rows));
    sink->write(batch, encoder_->encode(*batch), stop.get_token());
    sink->flush(stop.get_token());
  }
  void write_numbers(std::int64_t first, std::int64_t end) {
    std::vector<Row> rows;
    for (std::int64_t number = first; number < end; ++number) rows.push_back({number});
    write(rows);
  }
  void prepare(Cut cut = Cut::checkpoint) {
    sink->prepare(++epoch_, cut, stop.get_token());
    saved = sink->saved();
  }
  void commit(Cut cut = Cut::checkpoint) {
    prepare(cut);
    sink->commit(epoch_, stop.get_token());
  }

  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(folder / name).rdbuf();
    return text.str();
  }
  void put(const std::string& name, const std::string& text) const { std::ofstream(folder / name) << text; }
  /// In order, each followed by a space.
  std::string names(const std::string& under = "") const {
    std::set<std::string> sorted;
    for (const auto& entry : std::filesystem::directory_iterator(folder / under))
      sorted.insert(entry.path().filename());
    std::string text;
    for (const std::string& name : sorted) text += name + ' ';
    return text;
  }

  std::filesystem::path folder;
  Run run = Run::live_with_state;
  bool fresh = false;
  std::string columns = "['n int']";
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>(0);
  std::stop_source stop;
  std::vector<std::string> said;
  std::optional<std::string> saved;
  std::unique_ptr<Sink> sink;

 private:
  std::vector<Field> fields_;
  std::unique_ptr<Encoder> encoder_;
  Epoch epoch_ = 0;
};

}  // namespace weir
