#include <cstdlib>

#include "dsl/describe.hpp"
#include "dsl/keys/key.hpp"
#include "dsl/plan_diff.hpp"
#include "dsl/quantities.hpp"
#include "dsl/words.hpp"
#include "tests/dsl/jobs.hpp"

namespace weir::test {
namespace {

using Verdict = StepChange::Verdict;

const std::string hourly = job_with("window", R"(type = "tumble"
size = "1h"
key = ["shop"]
aggregate = ["sum(money) AS gmv", "count(*) AS n"])");

std::string used(const PlanPtr& plan, const std::string& name) {
  const Step& step = *plan->find(name);
  std::string names;
  for (std::size_t i = 0; i < step.output_used.size(); ++i) {
    if (step.output_used[i]) names += (names.empty() ? "" : " ") + step.output.fields[i].name;
  }
  return names;
}

/// The job, with a step `t` between `s` and the sink.
std::string followed_by(const std::string& job, const std::string& kind, const std::string& keys) {
  return replaced(job, "input = 's'", "input = 't'") + "[" + kind + ".t]\ninput = 's'\n" + keys + "\n";
}

StepChange change_of(const std::string& name, const std::string& before, const std::string& after,
                     const std::set<std::string>& reset = {}) {
  for (const StepChange& change :
       diff_plans(signatures_of(*sound(before)), signatures_of(*sound(after)), reset)) {
    if (change.name == name) return change;
  }
  FAIL("no entry for ", name);
  return {};
}

bool same_job(const std::string& a, const std::string& b) {
  return !has(describe(diff_plans(signatures_of(*sound(a)), signatures_of(*sound(b)), {})), "changed");
}

TEST_CASE("durations and sizes") {
  using enum Duration::Unit;
  const std::pair<const char*, Duration> durations[] = {
      {"500ms", {micros, 500'000}},
      {"1h30m", {micros, 90 * minute}},
      {"1 hour 30 Minutes", {micros, 90 * minute}},
      {"1.5h", {micros, 90 * minute}},
      {"-8h", {micros, -8 * hour}},
      {"24h", {micros, day}},
      {"1d12h", {micros, 36 * hour}},
      {"1d", {days, 1}},
      {"1w2d", {days, 9}},
      {"2 weeks", {weeks, 2}},
      {"1mo", {months, 1}},
      {"1y", {months, 12}},
  };
  for (const auto& entry : durations) {
    INFO(std::string(entry.first));
    CHECK(parse_duration(entry.first) == entry.second);
    CHECK(parse_duration(to_string(entry.second)) == entry.second);
  }
  for (const char* text : {"", "m", "5", "5x", "1m1h", "1,5h", "--1s"})
    CHECK_THROWS_AS(parse_duration(text), BadValue);
  CHECK(parse_size("4096") == 4096);
  CHECK(parse_size("64MB") == 64'000'000);
  CHECK(parse_size("1.5 GiB") == 3LL << 29);
  CHECK_THROWS_AS(parse_size("1m"), BadValue);
}

TEST_CASE("ordinary ways of saving a job change nothing") {
  std::string crlf;
  for (char c : hourly) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  CHECK(same_job(hourly, "\xEF\xBB\xBF" + crlf));
  CHECK(same_job(hourly, replaced(hourly, R"(["shop"])", "'shop'")));
  CHECK(same_job(hourly, replaced(hourly, R"("tumble")", "'TUMBLE'")));
  CHECK(same_job(hourly, replaced(hourly, R"("1h")", "'60 minutes'")));
  CHECK(same_job(hourly, replaced(hourly, "sum(money) AS", "SUM( money ) as")));
  CHECK(same_job(hourly, replaced(hourly, R"("id int", "ts timestamp", "shop string")",
                                  R"-(" `id`  BIGINT ", "ts TIMESTAMP(3)", "shop VARCHAR(20)")-")));
  CHECK(same_job(hourly, hourly.substr(orders.size()) + orders));
  CHECK_FALSE(same_job(hourly, replaced(hourly, "AS n", "AS m")));
}

TEST_CASE("column declarations") {
  const PlanPtr plan = sound(R"-([source.in]
type = "file"
path = "in.jsonl.gz"
columns = ["user.id int AS user_id", "Order Date timestamp('%d/%m/%Y %H:%M')", "at timestamp(epoch_ms)",
           '"a, b" decimal(10, 2)', "ratio double precision", "*"])-" +
                             printed("in"));
  const SourceStep& source = *plan->steps[0].as<SourceStep>();
  CHECK(plan->steps[0].output.fields == std::vector<Field>{{"user_id", Type::integer()},
                                                           {"Order Date", Type::timestamp()},
                                                           {"at", Type::timestamp()},
                                                           {"a, b", Type::decimal(10, 2)},
                                                           {"ratio", Type::floating()},
                                                           {"*", {TypeKind::rest}}});
  CHECK(source.columns[0].input_name == "user.id");
  CHECK(source.columns[1].time_layout == "%d/%m/%Y %H:%M");
  CHECK(source.columns[2].time_form == SourceColumn::TimeForm::epoch_ms);
  CHECK(source.format == Format::json);
  CHECK(source.settings.text("path") == "/jobs/in.jsonl.gz");
}

TEST_CASE("connector settings") {
  const PlanPtr plan = sound(live_orders + R"(tls = { cert = "a.crt", key = "/keys/a.key" }
[sink.parts]
input = "in"
type = "file"
path = "parts"
roll = "100MB"
[sink.topic]
input = "in"
type = "kafka"
brokers = "localhost:9092"
topic = "t"
options = { linger.ms = 5, "enable.idempotence" = true })");
  const Settings& source = plan->steps[0].as<SourceStep>()->settings;
  CHECK(source.text("listen") == "127.0.0.1:9000");
  CHECK(source.text("tls.cert") == "/jobs/a.crt");
  CHECK(source.text("tls.key") == "/keys/a.key");
  CHECK(plan->steps[1].as<SinkStep>()->settings.number("roll.size") == 100'000'000);
  CHECK(plan->steps[2].as<SinkStep>()->settings.table("options") ==
        Settings::Table{{"linger.ms", "5"}, {"enable.idempotence", "true"}});
}

TEST_CASE("checkpoints are on by default for live sources, standard input aside") {
  CHECK(sound(live_orders + printed("in"))->state_dir == "/jobs/sales.state");
  CHECK_FALSE(sound(hourly)->state_dir);
  CHECK_FALSE(sound("[source.in]\ntype = 'stdin'\ncolumns = 'a int'" + printed("in"))->state_dir);
  CHECK_FALSE(sound("[job]\nstate_dir = false\n" + live_orders + printed("in"))->state_dir);
  CHECK(sound("[job]\nstate_dir = 'kept'\n" + hourly)->state_dir == "/jobs/kept");
}

TEST_CASE("variables come from --set, then the environment, then their default") {
  setenv("WEIR_TEST_A", "environment", 1);
  setenv("WEIR_TEST_B", "environment", 1);
  JobText text = text_of_job(
      "[job]\nname = '${WEIR_TEST_A} ${WEIR_TEST_B} ${WEIR_TEST_C:-default} $${D}'\n"
      "parallelism = '${COPIES}'\n" +
      hourly);
  text.variables = {{"WEIR_TEST_A", "\"set\" ${COPIES}"}, {"COPIES", "3"}};
  const PlanPtr plan = sound(text);
  CHECK(plan->name == "\"set\" ${COPIES} environment default ${D}");
  CHECK(plan->parallelism == 3);

  setenv("WEIR_TEST_B", "another machine", 1);
  setenv("WEIR_TEST_C", "another machine", 1);
  CHECK(sound(plan->text)->name == plan->name);
}

TEST_CASE("secrets reach no message, description or signature") {
  const std::string job =
      live_orders +
      "token = '${T}'\n[sink.out]\ninput = 'in'\ntype = 'postgres'\ntable = 't'\nurl = '${U}'\n";
  JobText text = text_of_job(job);
  text.variables = {{"T", "hunter-one"}, {"U", "postgresql://me:hunter-two@db/shop"}};
  const PlanPtr plan = sound(text);
  CHECK(plan->redact("bad token hunter-one; bad password hunter-two") == "bad token ***; bad password ***");
  std::string shown = describe_plan(*plan) + graph(*plan, GraphFormat::dot);
  for (const StepSignature& signature : signatures_of(*plan)) {
    for (const auto& aspect : signature.shape) shown += aspect.second;
  }
  CHECK_FALSE(has(shown, "hunter"));

  text.variables["T"] = "hunter-three";
  CHECK(signatures_of(*sound(text))[0].behaviour != signatures_of(*plan)[0].behaviour);
  text.toml = "[job]\nparallelism = '${T}'\n" + job;
  CHECK(has(compile(text).report, "not '***'"));
}

TEST_CASE("only the columns that a later step reads are used") {
  CHECK(used(sound(hourly), "in") == "shop money");
  CHECK(used(sound(hourly + "[sink.late]\ninput = 's.late'\ntype = 'discard'"), "in") == "id ts shop money");
  const std::string computed =
      job_with("select", "where = 'id > 1'\ncolumns = ['upper(shop) AS shop', 'money']");
  CHECK(used(sound(followed_by(computed, "select", "columns = 'money'")), "in") == "id money");
  CHECK(used(sound(followed_by(job_with("dedup", "key = 'id'"), "select", "columns = 'shop'")), "in") ==
        "id shop");
  CHECK(used(sound(followed_by(job_with("dedup", "key = 'id'\nkeep = 'last'"), "select", "columns = 'shop'")),
             "in") == "id ts shop money");
}

TEST_CASE("other fields travel with whole rows only") {
  const std::string starred = replaced(orders, "\"]", "\", '*']");
  CHECK(sound(job_with("select", "columns = ['*', 'id + 1 AS next']", starred))
            ->find("s")
            ->output.fields.back()
            .type.kind == TypeKind::rest);
  CHECK(used(sound(job_with("select", "columns = 'id'", starred)), "in") == "id");
  auto reports = [](const std::string& job) {
    return sound(job)->steps[0].as<SourceStep>()->report_left_out_fields;
  };
  CHECK(reports(job_with("dedup", "key = 'id'")));
  CHECK_FALSE(reports(job_with("dedup", "key = 'id'", starred)));
  CHECK_FALSE(reports(job_with("select", "columns = 'id'")));
  CHECK_FALSE(reports(hourly));
}

TEST_CASE("which streams update") {
  auto updates = [](const std::string& job) { return sound(job)->find("out")->input.updating; };
  const std::string changes = job_with("dedup", "key = 'id'\nkeep = 'last'\nemit = 'changes'");
  const std::string early = replaced(hourly, "size", "early = '1s'\nsize");
  CHECK_FALSE(updates(hourly));
  CHECK(updates(early));
  CHECK(updates(replaced(hourly, "size", "allowed_lateness = '1m'\nsize")));
  CHECK(updates(job_with("window", "type = 'global'\nemit = 'changes'\naggregate = 'count(*)'")));
  CHECK(updates(followed_by(changes, "select", "columns = 'id'")));
  CHECK(updates(followed_by(early, "top", "by = 'gmv DESC'\ncount = 1")));
  CHECK_FALSE(updates(followed_by(changes, "window", "type = 'tumble'\nsize = '1m'")));
  CHECK(has(describe_plan(*sound(early)), "window s (tumble 1h) <- in  [updating]\n  _op "));
}

TEST_CASE("--print keeps only what the stream needs") {
  JobText text = text_of_job(job_with("dedup", "key = 'id'", live_orders) +
                             "[sink.bad]\ninput = 'in.rejected'\ntype = 'discard'");
  text.print = "in";
  const PlanPtr plan = sound(text);
  REQUIRE(plan->steps.size() == 2);
  CHECK(plan->steps[1].as<SinkStep>()->type == "stdout");
  CHECK(plan->steps[0].as<SourceStep>()->skip_bad_rows);
  CHECK_FALSE(plan->state_dir);
  text.print = "in.rejectd";
  CHECK(has(compile(text).report, "did you mean 'in.rejected'?"));
}

TEST_CASE("edits that state can follow") {
  auto verdict = [](const std::string& part, const std::string& by) {
    return change_of("s", hourly, replaced(hourly, part, by)).verdict;
  };
  CHECK(verdict("size", "# a comment\nsize") == Verdict::kept);
  CHECK(verdict("path", "watermark_delay = '1m'\npath") == Verdict::kept);
  CHECK(verdict("size", "where = 'id > 1'\nsize") == Verdict::changed);
  CHECK(verdict("size", "parallelism = 3\nsize") == Verdict::changed);
  CHECK(verdict("AS gmv", "AS total") == Verdict::changed);
  CHECK(verdict(R"("sum(money) AS gmv", )", "") == Verdict::changed);
  CHECK(verdict(R"("sum(money) AS gmv", "count(*) AS n")",
                R"("count(*) AS n", "max(id) AS m", "sum(money) AS gmv")") == Verdict::changed);
  CHECK(verdict("id int", "id string") == Verdict::changed);
  CHECK(
      change_of("s", job_with("dedup", "key = 'id'"), job_with("dedup", "key = 'id'\nttl = '1h'")).verdict ==
      Verdict::changed);
  CHECK(change_of("out", hourly, replaced(hourly, "'stdout'", "'discard'")).verdict == Verdict::changed);
  CHECK(change_of("out", hourly, replaced(hourly, "sink.out", "sink.other")).verdict == Verdict::removed);
  CHECK(change_of("s", job_with("select", ""), hourly).verdict == Verdict::added);

  auto layout = [](const std::string& job) { return signatures_of(*sound(job))[1].layout; };
  CHECK(layout(hourly) == layout(replaced(hourly, "AS gmv", "AS total")));
  CHECK(layout(hourly) != layout(replaced(hourly, "sum(", "max(")));
  JobText moved = text_of_job(hourly);
  moved.path = "/elsewhere/sales.toml";
  CHECK(signatures_of(*sound(moved))[0].shape == signatures_of(*sound(hourly))[0].shape);
}

TEST_CASE("edits that need a reset say why") {
  auto needs_reset = [](const std::string& name, const std::string& before, const std::string& after,
                        const std::string& reason) {
    const StepChange change = change_of(name, before, after);
    CHECK(change.verdict == Verdict::needs_reset);
    CHECK_MESSAGE(has(change.reason, reason), change.reason);
    const Verdict verdict = change_of(name, before, after, {name}).verdict;
    CHECK(verdict == (sound(after)->find(name) ? Verdict::reset : Verdict::removed));
  };
  needs_reset("s", hourly, replaced(hourly, "1h", "2h"), "size changed from 1h to 2h");
  needs_reset("s", hourly, replaced(hourly, R"(["shop"])", "['id']"),
              "key changed from [shop string] to [id int]");
  needs_reset("s", hourly, replaced(hourly, "shop string", "shop int"), "key changed");
  needs_reset("s", hourly, replaced(hourly, "size", "time = 'processing'\nsize"), "time changed");
  needs_reset("s", hourly, "[job]\ntime_zone = '+05:30'\n" + hourly, "time_zone changed");
  needs_reset("s", hourly, replaced(hourly, "decimal(10,2)", "float"),
              "the type of money in sum(money) changed from decimal(10,2) to float");
  needs_reset("s", hourly, job_with("select", ""), "now a select");
  needs_reset("s", hourly, orders + printed("in"), "removed");
  needs_reset("s", hourly, replaced(replaced(hourly, "window.s", "window.t"), "'s'", "'t'"),
              "renamed to 't'");
  needs_reset("in", hourly, replaced(hourly, "in.csv", "other.csv"), "path changed from in.csv to other.csv");
  const std::string last = job_with("dedup", "key = 'id'\nkeep = 'last'");
  needs_reset("s", job_with("dedup", "key = 'id'"), last, "keep changed from first to last");
  needs_reset("s", last, replaced(last, ", \"shop string\"", ""), "column list changed");
}

TEST_CASE("a name stays text in a graph") {
  const PlanPtr plan = sound(orders + "[sink.'a\"]<b>&']\ntype = 'discard'\ninput = 'in.rejected'");
  CHECK(graph(*plan, GraphFormat::mermaid) ==
        "flowchart LR\n  s0([\"in<br>source: file\"])\n  s1([\"a#34;#93;#60;b#62;#38;<br>sink: discard\"])\n "
        " s0 -.->|rejected| s1\n");
  CHECK(has(graph(*plan, GraphFormat::dot), R"(s1 [label="a\"]<b>&amp;\nsink: discard")"));
}

TEST_CASE("the schema and the checker know the same keys") {
  const std::string schema = json_schema();
  for (const Section& section : step_sections()) {
    for (const Key& key : section.keys) {
      const std::string name(key.name);
      INFO(std::string(section.name), " ", name);
      CHECK(has(schema, '"' + name.substr(name.find('.') + 1) + "\": {"));
      CHECK_FALSE(key.doc.empty());
      const std::string type = key.types.empty() ? "" : "type = '" + words_of(key.types)[0] + "'\n";
      auto report = [&](const std::string& written) {
        return compile(text_of_job("[" + std::string(section.name) + ".s]\n" + type + written + " = 1"))
            .report;
      };
      CHECK_FALSE(has(report(name), "unknown key"));
      CHECK(has(report(name + "_"), "unknown key"));
    }
  }
}

}  // namespace
}  // namespace weir::test
