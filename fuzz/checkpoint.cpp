// Manifests and operators' saves, damaged behind their checksums: each is restored or refused.
#include "runtime/state/checkpoint.hpp"

#include <array>

#include "fuzz/fuzz.hpp"
#include "fuzz/jobs.hpp"
#include "runtime/operators/operator.hpp"

namespace weir {
namespace {

struct Saved {
  StepRef step;
  /// A whole save, then changes.
  std::array<std::string, 2> chain;
};

void feed(const StepRef& step, Operator& kernel, std::int64_t first) {
  std::vector<Row> rows;
  for (std::int64_t n = first; n < first + 6; ++n) {
    rows.push_back({Timestamp{n * 20 * second}, n % 3,
                    std::string(n % 2 == 0 ? "a" : "a longer piece of text"), Decimal{n, 2}, 0.5, true});
  }
  Batch batch = batch_of(step->input.fields, rows);
  batch.times = batch.columns[0];
  kernel.push(make_transform(step)->apply(share(std::move(batch)), 0), 0);
  kernel.advance(first * 20 * second, 0);
  while (kernel.pull(1024)) {
  }
}

std::vector<Saved> sound_saves() {
  std::string window = R"(
[window.s]
key = ["n", "s"]
aggregate = ["count(*) AS a", "sum(d) AS c", "min(s) AS e", "count(distinct s) AS g", "stddev_pop(f) AS h",
             "last_value(s) AS i", "approx_count_distinct(n) AS j", "approx_percentile(f, 0.5) AS k"]
)";
  std::vector<Saved> saves;
  for (const std::string& text : {
           window + "type = 'tumble'\nsize = '1m'",
           window + "type = 'hop'\nsize = '5m'\nslide = '1m'",
           window + "type = 'cumulate'\nsize = '10m'\nstep = '1m'",
           window + "type = 'session'\ngap = '1m'",
           window + "type = 'global'\ntrigger = { count = 5, every = '1m' }",
           std::string("[dedup.s]\nkey = ['n']"),
           std::string("[dedup.s]\nkey = ['s', 'n']\nkeep = 'last'\nttl = '5m'"),
       }) {
    Compiled compiled = compile_around(text + "\ninput = 't'");
    if (!compiled.plan) throw Failure(compiled.report);
    Saved& saved = saves.emplace_back(Saved{{compiled.plan, 1}});
    auto kernel = make_operator(saved.step);
    feed(saved.step, *kernel, 0);
    saved.chain[0] = kernel->save(SaveMode::whole).bytes;
    feed(saved.step, *kernel, 6);
    saved.chain[1] = kernel->save(SaveMode::changes).bytes;
  }
  return saves;
}

void fuzz_manifest(std::string_view edits) {
  Checkpoint checkpoint{.lineage = "lineage", .epoch = 7};
  checkpoint.steps["s"] = {{.name = "s", .kind = "window"}, {SavedPart{.recent = {"whole", "changes"}}}};
  std::string sound = encode_manifest(checkpoint);
  constexpr std::size_t magic_and_version = 12;
  std::string body = damaged(sound.substr(magic_and_version + RecordHeader::bytes), edits);
  decode_manifest(sound.substr(0, magic_and_version) + RecordHeader::encode(body) + body);
}

void fuzz_save(const Saved& saved, std::string_view edits) {
  std::array<std::string, 2> chain = saved.chain;
  std::string& target = chain[choose(edits, 2)];
  target = damaged(target, edits);
  auto kernel = make_operator(saved.step);
  kernel->restore(std::array<std::string_view, 2>{chain[0], chain[1]}, KeyRange{});
  kernel->save(SaveMode::whole);
  kernel->advance(end_of_time, 0);
  for (int pulls = 0; pulls < 8 && kernel->pull(1024); ++pulls) {
  }
}

}  // namespace

void fuzz(std::string_view input) {
  static const std::vector<Saved> saves = sound_saves();
  std::size_t choice = choose(input, saves.size() + 1);
  try {
    if (choice == saves.size())
      fuzz_manifest(input);
    else
      fuzz_save(saves[choice], input);
  } catch (const Failure&) {
    // Refused, as it should be.
  }
}

}  // namespace weir
