#include <doctest/doctest.h>

#include <algorithm>
#include <boost/property_tree/json_parser.hpp>
#include <random>

#include "dsl/limits.hpp"
#include "runtime/formats/vector_width.hpp"
#include "tests/formats/reading.hpp"

namespace weir::test {
namespace {

const std::string events = "columns = ['id int', 'user.name string AS name', 'ok bool']\n";

/// Reads it whole and byte by byte, which must agree.
Reading read(std::string_view text, const std::string& keys = events) {
  Source source("json", keys);
  Reading whole = source.read(text);
  CHECK(whole == source.read(text, 1));
  return whole;
}

TEST_CASE("JSON in every usual arrangement reads alike") {
  std::string a = R"({"id":1,"user":{"name":"a}"},"ok":true})";
  std::string b = R"({ "ok" : "no" , "x":[{"id":9},[]], "user.name": "b", "\u0069d": "2" })";
  std::string pretty = "{\n  \"id\": 1.0,\n  \"user\": {\n    \"name\": \"a}\"\n  },\n  \"ok\": 1\n}";
  for (const std::string& text : Lines{
           a + "\n" + b + "\n",
           "\xef\xbb\xbf" + a + "\r\n\r\n  \n" + b,
           a + "\r" + b + "\r",
           a + b,
           "[" + a + "," + b + "]",
           "[\n" + pretty + ",\n" + b + ",\n]\n",
           pretty + "\n" + b + "\n",
       }) {
    CAPTURE(text);
    Reading reading = read(text);
    CHECK(joined(reading.rows) == "1|a}|true\n2|b|false\n");
    CHECK(reading.bad.empty());
  }
  CHECK(read("") == Reading{});
  CHECK(read("[]") == Reading{});
  CHECK(contains(read("[" + a + "," + b).failure, "not closed"));
}

TEST_CASE("missing fields are NULL, and any value can be read as a string") {
  CHECK(joined(read(R"({"v":"\u00e9\ud83d\ude00\ud83d\/\n"}
{"v":""}
{"v":null}
{}
{"v":1.50}
{"v":{"a": [1]}}
{"v":"first","v":"last"}
{"v":"N\u0041"})",
                    "columns = ['v string']\nnull = ['NA']")
                   .rows) == "é😀\xef\xbf\xbd/\n\n\n~\n~\n1.50\n{\"a\": [1]}\nlast\n~\n");
}

TEST_CASE("a damaged line costs that line alone") {
  for (std::string damaged :
       {R"({"id":1)", R"({"id":1,)", R"({"id":"1)", R"({"id":01})", R"({"id":1,})", R"({"id":1.5})",
        R"({"id":1} x)", R"({"x":tru})", R"({"x":"\q"})", R"({"x":[1 2]})", R"({"x":NaN})", R"({id:1})",
        "[1]", "[INFO] started", "12", "{\"x\":\"\xff\"}", R"({"id":{}})"}) {
    CAPTURE(damaged);
    Reading reading = read(damaged + "\n{\"id\":2}\n" + damaged + "\n{\"ok\":false}\n");
    CHECK(joined(reading.rows) == "2|~|~\n~|~|false\n");
    REQUIRE(reading.bad.size() == 2);
    CHECK(reading.bad[1].starts_with("3: " + damaged.substr(0, 5)));
  }
  CHECK(contains(joined(read("{\"id\" 1}\n").reasons), "expected ':' at byte 7, but found '1}'"));
  Reading array = read("[{\"id\":1},\n5,\n{\"id\" 2},\n{\"id\":3}]");
  CHECK(joined(array.rows) == "1|~|~\n3|~|~\n");
  CHECK(joined(array.bad) == "2: 5\n3: {\"id\" 2}\n");
}

TEST_CASE("nesting is limited") {
  auto nested = [](std::size_t depth) {
    return "{\"x\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}\n";
  };
  CHECK(read(nested(limits::json_depth)).rows.size() == 1);
  CHECK(contains(joined(read(nested(limits::json_depth + 1)).reasons), "deeper than the limit"));
}

TEST_CASE("a star carries the other members as they came, on one line") {
  std::string keys = "columns = ['id int', 'u.a int AS a', '*']";
  CHECK(joined(read("{\"x\": 1.50,\"id\":1, \"u\":{\"a\":2}}\n{\"y\":1,]\n{\"id\":2}\n", keys).rows) ==
        "1|2|\"x\": 1.50,\"u\":{\"a\":2}\n2|~|\n");
  CHECK(joined(read("{\n\"x\": [\n \"a b\",\n 2]}", keys).rows) == "~|~|\"x\":[\"a b\",2]\n");
}

TEST_CASE("a column that never appears is named, with the near name") {
  Reading reading = read(R"({"id":1,"user":{"nmae":"a"},"ok":null,"extra":1})");
  CHECK(reading.absent_column == "no record has the field 'user.name'; did you mean 'user.nmae'?");
  CHECK(joined(reading.left_out) == "user.nmae\nextra\n");
  CHECK(read("{\"id\":1}\n{\"user\":{\"name\":null},\"ok\":null}\n").absent_column.empty());
}

TEST_CASE("a record without its event time names the near field") {
  Reading reading = read("{\"time\":\"2024-05-01\"}\n{\"data\":[]}\n{\"tiem\":null,\"n\":1}",
                         "columns = ['tiem timestamp']\nevent_time = 'tiem'");
  REQUIRE(reading.reasons.size() == 3);
  CHECK(reading.reasons[0].ends_with("event time; did you mean 'time'?"));
  CHECK(reading.reasons[1].ends_with("other fields are 'data'"));
  CHECK(reading.reasons[2].ends_with("event time"));
}

TEST_CASE("each JSON message is one record") {
  Reading reading =
      Source("json", events).read_messages({"{\n\"id\":1}", "{\"id\":2", "}", "", "{}{}", "{\"id\":3}\n"});
  CHECK(joined(reading.rows) == "1|~|~\n3|~|~\n");
  CHECK(joined(reading.bad) == "2: {\"id\":2\n3: }\n4: \n5: {}{}\n");
}

TEST_CASE("keys that never repeat don't change what is read") {
  std::string text;
  for (int n = 0; n < 25'000; ++n) {
    text += "{\"k" + std::to_string(n) + "\":{\"id\":[{}]}" +
            (n < 24'999 ? "}\n" : ",\"user\":{\"name\":\"a\"},\"id\":1}");
  }
  Reading reading = Source("json", events).read(text);
  REQUIRE(reading.rows.size() == 25'000);
  CHECK(reading.rows[24'998] == "~|~|~");
  CHECK(reading.rows.back() == "1|a|~");
}

TEST_CASE("keys may come in any order or not at all, and one name may lie in several objects") {
  std::mt19937 random(8);
  auto object = [&](Lines members) {
    std::shuffle(members.begin(), members.end(), random);
    std::string text;
    for (const std::string& member : members) {
      if (!member.empty()) text += (text.empty() ? "" : random() % 2 == 0 ? "," : ", ") + member;
    }
    return "{" + text + "}";
  };
  std::string text;
  Lines expected;
  for (int row = 0; row < 3000; ++row) {
    std::string n = std::to_string(row);
    std::string other = "\"k" + std::to_string(random() % 600) + "\":false";
    bool has_id = random() % 3 != 0;
    std::string plain(random() % 40, 'x');
    std::string name = "\"name\":\"" + plain + R"(\\\"\u5E97\/)" + plain + "\"";
    text += object({has_id ? "\"id\":" + n : "", "\"name\":\"outer\"", other, "\"ok\":true",
                    "\"user\":" + object({"\"id\":-1", name, other})}) +
            "\n";
    expected.push_back((has_id ? n : "~") + "|" + plain + "\\\"店/" + plain + "|true");
  }
  CHECK(Source("json", events).read(text).rows == expected);
}

std::string mutated(std::mt19937& random) {
  std::string text =
      random() % 2 == 0
          ? R"({"a rather long key, of over 32 bytes":-10.5e+3,"v":"x\"y\u00e9","w":[true,{"v":null},0]})"
          : R"({ "v": "0123456789abcdefghij", "w": {"z": [[], {},-0.5,""], "n": 12345678901234567890,"m":10.25} })";
  constexpr std::string_view strays = "{}[]\",:\\ 01.e-tu\t";
  for (std::size_t changes = random() % 3; changes > 0; --changes) {
    text.replace(random() % text.size(), random() % 2, random() % 2, strays[random() % strays.size()]);
  }
  return text;
}

TEST_CASE("a line is taken exactly when Boost's parser takes it") {
  std::mt19937 random(5);
  std::string text = "{}\n";
  Lines expected;
  for (int line = 2; line < 5000; ++line) {
    std::string record = mutated(random);
    text += record + "\n";
    try {
      std::istringstream in(record);
      boost::property_tree::ptree tree;
      boost::property_tree::read_json(in, tree);
    } catch (const boost::property_tree::json_parser_error&) {
      expected.push_back(std::to_string(line) + ": " + record);
    }
  }
  CHECK(expected.size() > 500);
  CHECK(joined(Source("json", "columns = ['v string']").read(text).bad) == joined(expected));
}

TEST_CASE("a damaged array reads the same wherever it is cut, at every vector width") {
  std::mt19937 random(6);
  Source source("json", "columns = ['v string', '*']");
  for (int round = 0; round < 300; ++round) {
    std::string text = "[{}";
    for (int record = 0; record < 8; ++record) text += ",\n" + mutated(random);
    text += "]";
    CAPTURE(text);
    limit_vector_width(static_cast<VectorWidth>(round % 3));
    Reading by_bytes = source.read(text, 1);
    REQUIRE(source.read(text) == by_bytes);
    REQUIRE(source.read(text, 70 + random() % 100) == by_bytes);
  }
}

}  // namespace
}  // namespace weir::test
