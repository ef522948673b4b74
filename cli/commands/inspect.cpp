// The commands that work on files alone and start no actor: check, init, test, graph and schema.
#include "cli/command.hpp"
#include "dsl/describe.hpp"
#include "runtime/formats/starter_job.hpp"
#include "runtime/testing/job_tests.hpp"

namespace weir {
namespace {

Exit check(const Arguments& arguments) {
  PlanPtr plan = compile_or_report(job_text_from(arguments));
  if (!plan) return Exit::bad_usage;
  print_result(describe_plan(*plan));
  return Exit::done;
}

Exit init(const Arguments& arguments) {
  print_result(starter_job(arguments.text("FILE")));
  return Exit::done;
}

Exit test(const Arguments& arguments) {
  PlanPtr plan = compile_or_report(job_text_from(arguments));
  if (!plan) return Exit::bad_usage;
  TestResults results = run_job_tests(plan);
  if (!results.errors.empty()) {
    print_remark(results.errors);
    return Exit::bad_usage;
  }
  print_result(results.report);
  return results.failed == 0 ? Exit::done : Exit::failed;
}

Exit draw(const Arguments& arguments) {
  PlanPtr plan = compile_or_report(job_text_from(arguments));
  if (!plan) return Exit::bad_usage;
  print_result(graph(*plan, arguments.text("--format") == "dot" ? GraphFormat::dot : GraphFormat::mermaid));
  return Exit::done;
}

Exit schema(const Arguments& /*arguments*/) {
  print_result(json_schema());
  return Exit::done;
}

}  // namespace

Command check_command() {
  return {"check",
          "Check a job and print each step's columns, reading no input",
          {job_operand(), set_option(), node_option()},
          check};
}

Command init_command() {
  Option sample = {"FILE", "", "CSV or JSON, perhaps compressed", Option::Occurs::required,
                   Option::Offers::files};
  return {"init", "Print a first job for a data file", {sample}, init};
}

Command test_command() {
  return {"test",
          "Run a job's [[test]] tables on a fake clock",
          {job_operand(), set_option(), node_option()},
          test};
}

Command graph_command() {
  Option format = {
      .name = "--format", .value = "FORMAT", .help = "Mermaid unless told", .choices = {"mermaid", "dot"}};
  return {"graph",
          "Print a job's steps as a diagram",
          {job_operand(), set_option(), node_option(), format},
          draw};
}

Command schema_command() { return {"schema", "Print the JSON Schema of job files, for editors", {}, schema}; }

}  // namespace weir
