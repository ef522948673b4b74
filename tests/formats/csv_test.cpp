#include <csv.h>
#include <doctest/doctest.h>

#include <random>

#include "dsl/limits.hpp"
#include "runtime/formats/vector_width.hpp"
#include "tests/formats/reading.hpp"

namespace weir::test {
namespace {

const std::string orders = "columns = ['id int', 'shop_name string', 'amount decimal(10,2)']\n";
const std::string header = "id,shop_name,amount\n";

/// Reads it whole and byte by byte, which must agree.
Reading read(std::string_view text, const std::string& keys = orders) {
  Source source("csv", keys);
  Reading whole = source.read(text);
  CHECK(whole == source.read(text, 1));
  return whole;
}

TEST_CASE("files as people save them read like the clean one") {
  for (const char* text : {
           "id,shop_name,amount\n1,north,2.5\n2,south,3\n",
           "\xef\xbb\xbfid,shop_name,amount\r\n1,north,2.5\r\n2,south,3",
           "id,shop_name,amount\r1,north,2.5\r2,south,3\r",
           "id,shop_name,amount\r\r\n1,north,2.5\r\r\n2,south,3\n",
           "\nSales, \"May\"\n,,\nid,shop_name,amount\n\n1,north,2.5\n,,\n  \n2,south,3\n,\n\n",
           " ID ,Shop Name , AMOUNT\n1,north,2.5\n2,south,3\n",
           "amount,note,shop_name,id\n2.5,x,north,1\n3,\"a\nb\",south,2\n",
           "sep=;\nid;shop_name;amount\n1;north;2,5\n2;south;3,00\n",
           "id\tshop_name\tamount\n1\tnorth\t2,5\n2\tsouth\t3\n",
           "id|shop_name|amount\n1|north|2.5\n2|south|3\n",
           "\"id\",\"shop_name\",\"amount\"\r\n\"1\",\"north\",\"2.5\"\r\n\"2\",\"south\",\"3\"\r\n",
           "id, shop_name, amount\n1, north, 2.5\n2, \"south\" , 3\n",
           "id,shop_name,amount,\n1,north,2.5,\n2,south,3\n",
           "id,shop_name,amount\n1,north,2.5,\n 2.0 ,south,3e0,,\n",
       }) {
    CAPTURE(std::string(text));
    Reading reading = read(text);
    CHECK(joined(reading.rows) == "1|north|2.50\n2|south|3.00\n");
    CHECK(reading.bad.empty());
  }
  CHECK(read("") == Reading{});
  CHECK(read(header) == Reading{});
}

TEST_CASE("NULL, the empty string and other spellings of NULL") {
  CHECK(joined(read(header + "1,,\n2,\"\",\"\"\n3, , \n").rows) == "1|~|~\n2||~\n3| |~\n");
  CHECK(joined(read(header + "-1,NA, NA\n2,\"NA\",-1\n-10,NAB,1\n", orders + "null = ['NA', '-1']").rows) ==
        "~|~|~\n2|~|~\n-10|NAB|1.00\n");
}

TEST_CASE("a bad row has its line, its text and its cause") {
  Reading reading =
      read("title\n" + header + "1,\"a\nb\",1\nx,north,1\r\n3,north\n4,a,b,1\n5,\xe9,1\n6,ok,1\n");
  CHECK(joined(reading.rows) == "1|a\nb|1.00\n6|ok|1.00\n");
  CHECK(joined(reading.bad) == "5: x,north,1\n6: 3,north\n7: 4,a,b,1\n8: 5,\xef\xbf\xbd,1\n");
  REQUIRE(reading.reasons.size() == 4);
  CHECK(reading.reasons[0] == "column 'id': 'x' is not an int");
  CHECK(contains(reading.reasons[1], "2 fields"));
  CHECK(contains(reading.reasons[2], "needs quotes"));
  CHECK(contains(reading.reasons[3], "encoding ="));
}

TEST_CASE("one bad quote costs at most one row") {
  CHECK(joined(read(header + "1,5\" nail,1\n2,b,2\n3,6\" nail,3\n").rows) ==
        "1|5\" nail|1.00\n2|b|2.00\n3|6\" nail|3.00\n");
  for (std::string later : {"c", "\"c\""}) {
    Reading reading = read(header + "1,\"open,1\n2,b,2\n3," + later + ",3\n");
    CHECK(joined(reading.bad) == "2: 1,\"open,1\n");
    CHECK(joined(reading.rows) == "2|b|2.00\n3|c|3.00\n");
  }
  CHECK(contains(joined(read(header + "1,\"a\"b,1\n").reasons), "after its closing quote"));
}

TEST_CASE("commas in numbers are read only where there is no doubt") {
  auto amount = [](std::string separator, std::string cell, std::string type = "decimal(10,2)",
                   std::string key = "") {
    Reading reading = read("id" + separator + "v\n1234567890123456" + separator + "\"" + cell + "\"\n",
                           "columns = ['id int', 'v " + type + "']\n" + key);
    return reading.rows.empty() ? contains(reading.reasons.at(0), "decimal_mark") ? "?" : "bad"
                                : reading.rows[0].substr(17);
  };
  CHECK(amount(",", "1,234") == "?");
  CHECK(amount(",", "12,5") == "?");
  CHECK(amount(",", "1,234.5") == "1234.50");
  CHECK(amount(",", "1,234,567", "int") == "1234567");
  CHECK(amount(",", "1,23,4") == "bad");
  CHECK(amount("\t", "1,234", "float") == "?");
  CHECK(amount(";", "1.234,5") == "1234.50");
  CHECK(amount(";", "1,234", "float") == "1.234");
  CHECK(amount(";", "1,234") == "?");
  CHECK(amount(";", "1.234") == "?");
  CHECK(amount(";", "1,000", "int") == "?");
  CHECK(amount(",", "1,234", "float", "decimal_mark = '.'") == "1234");
  CHECK(amount(",", "1,234", "float", "decimal_mark = ','") == "1.234");
  CHECK(amount(";", "1.234", "float", "decimal_mark = ','") == "1234");
  CHECK(amount(";", "1.5", "float", "decimal_mark = ','") == "bad");
}

TEST_CASE("a file without the declared columns is refused with the likely fix") {
  CHECK(contains(read("id,shopname,amount\n1,a,1\n").failure,
                 "no column 'shop_name' (did you mean 'shopname'?)"));
  CHECK(contains(read("1,a,1\n").failure, "header = false"));
  CHECK(contains(read("id:shop_name:amount\n").failure, "delimiter"));
  CHECK(contains(read("{\"id\":1}\n").failure, "format = \"json\""));
  CHECK(contains(read("id,shop_name,amount,id\n").failure, "twice"));
  CHECK(contains(read(std::string("\xff\xfei\0d\0", 6)).failure, "encoding = \"UTF-16\""));
  CHECK(contains(read("id,\xb5\xea,amount\n").failure, "encoding ="));
  CHECK(joined(read("ID,id,shop_name,amount\n1,2,a,3\n").rows) == "2|a|3.00\n");
  CHECK(joined(read("id:shop_name:amount\n1:a:2\n", orders + "delimiter = ':'").rows) == "1|a|2.00\n");
}

TEST_CASE("without a header, fields go by position") {
  Reading reading = read("1;a,b;2\n2;b;3;4\n", orders + "header = false");
  CHECK(joined(reading.rows) == "1|a,b|2.00\n");
  CHECK(joined(reading.bad) == "2: 2;b;3;4\n");
  CHECK(joined(read("1,a,2,x\n2,b,3\n", orders + "header = false").rows) == "1|a|2.00\n2|b|3.00\n");
}

TEST_CASE("other fields are carried by a star, or else named") {
  std::string text = "a,id,\"b \"\"c\"\"\"\n007,1,\"x\"\"\ny\"\r\n,2,\"\"\n";
  CHECK(joined(read(text, "columns = ['id int', '*']").rows) ==
        "1|\"a\":\"007\",\"b \\\"c\\\"\":\"x\\\"\\ny\"\n2|\"a\":null,\"b \\\"c\\\"\":\"\"\n");
  CHECK(joined(read(text, "columns = ['id int']").left_out) == "a\nb \"c\"\n");
}

TEST_CASE("unused columns are checked too, and a row needs its event time") {
  Source source("csv", "columns = ['n int', 'ts timestamp']\nevent_time = 'ts'");
  source.step.output_used = {false, false};
  Reading reading = source.read("n,ts\nx,2024-05-01\n1,\n2,2024-05-01\n");
  CHECK(joined(reading.rows) == "-|2024-05-01T00:00:00Z\n");
  REQUIRE(reading.reasons.size() == 2);
  CHECK(contains(reading.reasons[1], "event time"));
}

TEST_CASE("each message is one record") {
  Reading reading =
      Source("csv", orders).read_messages({"1,\"2\"", "2,", "", "3,1\n4,1", "5,1\r\n", "x,1"}, {1});
  CHECK(joined(reading.rows) == "1|-|2.00\n2|-|~\n5|-|1.00\n");
  CHECK(joined(reading.bad) == "3: \n4: 3,1\n4,1\n6: x,1\n");
}

TEST_CASE("a record past the limit is refused") {
  Source source("csv", orders);
  std::string text = header + "1,\"" + std::string(limits::record_bytes, 'x');
  CHECK(contains(source.read(text, 8 * limits::mebibyte).failure, "limit of 64 MiB; a quote"));
}

const std::string three_strings = "columns = ['a string', 'b string', 'c string']";

std::string random_text(std::mt19937& random, std::string_view bytes, std::size_t most) {
  std::string text(random() % (most + 1), ' ');
  for (char& c : text) c = bytes[random() % bytes.size()];
  return text;
}

Lines read_with_libcsv(const std::string& text) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_EMPTY_IS_NULL);
  csv_set_space_func(&parser, [](unsigned char) { return 0; });
  Lines rows{""};
  auto field = [](void* bytes, std::size_t size, void* out) {
    static_cast<Lines*>(out)->back() +=
        (bytes == nullptr ? "~" : std::string(static_cast<char*>(bytes), size)) + "|";
  };
  auto row = [](int, void* out) {
    static_cast<Lines*>(out)->back().pop_back();
    static_cast<Lines*>(out)->emplace_back();
  };
  REQUIRE(csv_parse(&parser, text.data(), text.size(), field, row, &rows) == text.size());
  csv_free(&parser);
  return {rows.begin() + 1, rows.end() - 1};
}

TEST_CASE("sound CSV reads as libcsv reads it") {
  std::mt19937 random(3);
  Source source("csv", three_strings);
  for (int round = 0; round < 30; ++round) {
    std::string text = "a,b,c\n";
    for (std::size_t rows = random() % 3000; rows > 0; --rows) {
      for (const char* end : {",", ",", round % 2 == 0 ? "\n" : "\r\n"}) {
        if (round % 5 == 0 || random() % 3 != 0) {
          text += (*end == ',' ? "" : "z") + random_text(random, "abc 12", 12) + end;
          continue;
        }
        text += '"';
        for (char c : random_text(random, "abcd\",\n\r ", random() % 20 == 0 ? 200 : 20))
          text.append(c == '"' ? 2 : 1, c);
        text += std::string("\"") + end;
      }
    }
    limit_vector_width(static_cast<VectorWidth>(round % 3));
    REQUIRE(source.read(text, 1 + random() % 100'000).rows == read_with_libcsv(text));
  }
}

TEST_CASE("damaged CSV reads the same wherever it is cut, at every vector width") {
  std::mt19937 random(4);
  Source source("csv", three_strings);
  for (int round = 0; round < 400; ++round) {
    std::string text = round % 4 == 0 ? "a, b, c\n" : "a,b,c\n";
    for (int row = 0; row < 40; ++row) {
      text += random() % 3 == 0   ? random_text(random, "ab,,\"\"\n\r ", 12)
              : random() % 2 == 0 ? "1,\"2\",3\n"
                                  : "123,,\"4\n5\"\r\n";
    }
    Reading by_bytes = source.read(text, 1);
    CAPTURE(text);
    for (VectorWidth width : {VectorWidth::plain, VectorWidth::avx2, VectorWidth::avx512}) {
      limit_vector_width(width);
      REQUIRE(source.read(text) == by_bytes);
      REQUIRE(source.read(text, 70 + random() % 100) == by_bytes);
    }
  }
}

}  // namespace
}  // namespace weir::test
