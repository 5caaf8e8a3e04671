#include "io/table.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "property.hpp"

namespace starling {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using Rows = std::vector<std::vector<double>>;
using Names = std::vector<std::string>;

class Table : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  const std::string& saved(const std::string& text) {
    std::ofstream(path_, std::ios::binary) << text;
    return path_;
  }

  /// The named columns, or all of them.
  Rows read(const std::string& text, const Names& names = {}) {
    TableReader table(saved(text), names);
    Rows rows;
    while (table.next()) {
      auto& row = rows.emplace_back(names.empty() ? table.columns() : 0);
      table.numbers(row);
      for (const auto& name : names) row.push_back(table.number(table.column(name)));
    }
    return rows;
  }

  std::string refusal(const std::string& text, const Names& names = {}) {
    try {
      return "read as " + testing::PrintToString(read(text, names));
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr(path_));
      return error.what();
    }
  }

 private:
  std::string path_ = fmt::format("{}table-{}.csv", testing::TempDir(), getpid());
};

TEST_F(Table, NumbersAsPeopleSaveThemGiveTheCleanResult) {
  for (const std::string text : {
           "1.5,-2,3\n4,5,6\n",
           "1.5,-2,3\r\n4,5,6",
           "1.5,-2,3\r4,5,6\r",
           "\ufeff1.5,-2,3\n4,5,6\n",
           "1,5;-2;3\n4;5;6\n",
           "1,5\t-2\t3\n4\t5\t6\n",
           "1,5 -2 3\n4 5 6\n",
           "  1.5   -2   3 \n  4.0    5   6\n",
           "1.5, -2, 3\n4, 5, 6\n",
           "1.5,\t-2,\t3\n4,\t5,\t6\n",
           "1.5;\t-2;\t3\n4;\t5;\t6\n",
           "1,5;-0.2e1;3\n4;5;6\n",
           "1.5|-2|3\n4|5|6\n",
           "\"1,5\",\"-2\",\"3\"\n\"4\",\"5\",\"6\"\n",
           "1.5,-2,3,\n4,5,6,\n",
           "sep=;\n1,5;-2;3\n4;5;6\n",
           "a,b,c\n1.5,-2,3\n4,5,6\n",
           "Matrix A\n\n1.5,-2,3\n4,5,6\n",
           "Matrix A;;\n;;\na;b;c\n1,5;-2;3\n;;\n4;5;6\n;;\n",
           "The matrix of run 7\n1.5 -2 3\n4 5 6\n",
           "Year:,2024\n1.5,-2,3\n4,5,6\n",
           "Year,2024\na,b,c\n1.5,-2,3\n4,5,6\n",
           "# it's \"odd\n1.5,-2,3\n% 7,8,9\n \n4,5,6\n\n\n",
           ",0,1,2\n0,1.5,-2,3\n1,4,5,6\n",
           "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1.5,-2,3\n\"2\",4,5,6\n",
           ",1.5,,-2,3\n,4,,5,6\n",
           "+15D-1,\u22122,3.\n4e0,5\xc2\xa0,.6E1\n",
       }) {
    SCOPED_TRACE(text);
    EXPECT_EQ(refusal(text), "read as { { 1.5, -2, 3 }, { 4, 5, 6 } }");
  }
}

TEST_F(Table, OneRowOrOneColumnIsATable) {
  EXPECT_EQ(read("7"), (Rows{{7}}));
  EXPECT_EQ(read("1,2"), (Rows{{1, 2}}));
  EXPECT_EQ(read("height\n1.5\n2\n"), (Rows{{1.5}, {2}}));
  EXPECT_EQ(read("My heights\n1.5\n2\n"), (Rows{{1.5}, {2}}));
  EXPECT_EQ(read("1.5;\n2;\n"), (Rows{{1.5}, {2}}));
  EXPECT_EQ(read("1,\n2,\n"), (Rows{{1}, {2}}));
  EXPECT_EQ(read(",1\n,2\n"), (Rows{{1}, {2}}));
}

TEST_F(Table, NamedColumnsAreFoundInAnyOrderAndSpelling) {
  for (const std::string text : {
           "mass,vx\n1,2.5\n",
           "VX,Mass\n2.5,1\n",
           "name,Mass (kg), V_x [m/s]\nBody 12345,1,2.5\n",
           "name\tmass\tvx\nBody 12345\t1\t2,5\n",
           "Run,3\nmass and vx\nmass,vx\n1,2.5\n",
           "# mass vx\n1 2.5\n",
           "# mass,vx\nmass,vx\n1,2.5\n",
           "#,mass,vx\n1,1,2.5\n",
           "mass,vx\nkg,m/s\n1,2.5\n",
           "mass,vx\n-,m/s\n1,2.5\n",
           "0,1,mass,vx\n7,7,1,2.5\n",
           "note,mass,vx\n\"two\nlines, \"\"quoted\"\"\",1,2.5\n",
           "mass,vx,note\n1,2.5,\n",
       }) {
    SCOPED_TRACE(text);
    EXPECT_EQ(refusal(text, {"mass", "vx"}), "read as { { 1, 2.5 } }");
  }
}

TEST_F(Table, UnicodeTextFromExcelAndGzipAreRead) {
  EXPECT_EQ(read("\xff\xfe"
                 "1\0\t\0"
                 "2\0\r\0\n\0"s),
            (Rows{{1, 2}}));
  const auto zipped =
      "\x1f\x8b\x08\0\0\0\0\0\0\x03\x33\xd4\x31\xe2\x02\0\x33\x42\x21\x55\x04\0\0\0"s;
  EXPECT_EQ(read(zipped), (Rows{{1, 2}}));
  EXPECT_THAT(refusal(zipped.substr(0, 14)), HasSubstr("truncated"));
}

TEST_F(Table, WhatIsWrongOrAmbiguousIsRefusedWithItsPlace) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1,2,3\n4,5\n", "line 2: \"4,5\" has 2 columns"},
      {"1,2\n4,5,6\n7,8,9\n", "line 1: \"1,2\" has 2 columns"},
      {"7\n4,5,6\n7,8,9\n", "line 1: \"7\" has 1 column"},
      {"1;2;3\n4,5,6\n7,8,9\n", "line 1: \"1;2;3\""},
      {"a,b\r\n\r\n1,2\r\n3,x\r\n", "line 4, column 2 (b): \"x\" is not a number"},
      {"x,2,3\n4,5,6\n", "line 1, column 1: \"x\""},
      {"x,y,3\n4,5,6\n", "line 1, column 1: \"x\""},
      {"1,x\na,b\n4,5\n", "line 1, column 2: \"x\""},
      {"1,2\na,b\n4,5\n", "line 2, column 1: \"a\""},
      {"NA,NA\n4,5\n", "line 1, column 1: \"NA\""},
      {"1/2,1/2\n0,1\n", "line 1, column 1: \"1/2\""},
      {"50%,25%\n0,1\n", "line 1, column 1: \"50%\""},
      {"$5,$6\n0,1\n", "line 1, column 1: \"$5\""},
      {"sep=;\na;b\n\n# note\n1;x\n", "line 5, column 2"},
      {"1.2.3\n4\n", "line 1, column 1: \"1.2.3\""},
      {"1,2\n#DIV/0!,5\n", "line 2, column 1: \"#DIV/0!\""},
      {"1,,3\n4,5,6\n", "line 1, column 2: \"\" is empty"},
      {"1,,3\n", "line 1, column 2"},
      {"1,nan\n", "\"nan\" is not a finite number"},
      {"1,1e999\n", "\"1e999\" is not a finite number"},
      {"1,5;2\n1.234;3\n", "line 2, column 1: \"1.234\" may have a decimal point or"},
      {"1.234;2\n1,5;3\n", "as \"1,5\" on line 2 has a comma"},
      {"1,234;2\n1.5;3\n", "line 1, column 1: \"1,234\" may have"},
      {"1.234,5;2\n", "thousands"},
      {"1 234;2\n5;6\n", "thousands"},
      {"\"1,234\",2\n5,6\n", "line 1, column 1: \"1,234\" may have a decimal comma or"},
      {"a,b\n1,2\n\"3,4\n", "line 3: a quote"},
      {"a,b\n1,5,2,5\n", "line"},
      {"0,1,2\n0.5,0.1,0.3\n", "line 1: 0, 1, 2... may be"},
      {"\"V1\" \"V2\"\n\"1\" 5 6\n", "line 1: the header has 2 columns"},
      {"a,b\n", "no rows"},
      {"\n \n", "no rows"},
      {"PK\3\4\0\0"s, "not a text table"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(refusal(text), HasSubstr(message)) << text;
  EXPECT_THAT(refusal("m,x\n1,2\n", {"mass", "x"}), HasSubstr("named mass; its columns are m, x"));
  EXPECT_THAT(refusal("1,2\n", {"mass"}), HasSubstr("needs a header"));
  EXPECT_THAT(refusal("X,x ,y\n1,2,3\n", {"X_"}), HasSubstr("columns 1 and 2 are both"));
  EXPECT_THAT(refusal("x,y\na,b\n1,2\n", {"x", "y"}), HasSubstr("line 2, column 1 (x)"));
}

TEST_F(Table, ALaterNumberSettlesWhatACommaMeans) {
  EXPECT_EQ(read("1,234\t2\n0,5\t3\n"), (Rows{{1.234, 2}, {0.5, 3}}));
}

TEST_F(Table, AValueTooLargeForSinglePrecisionIsRefused) {
  TableReader table(saved("1e39\n"));
  ASSERT_TRUE(table.next());
  std::array<float, 1> value{};
  EXPECT_THROW(table.numbers(value), InputError);
}

TEST_F(Table, AnyShapeInAnyDialectReadsBackExactly) {
  for_all(40, [&](Random& random) {
    const char separator = ",;\t "[random.below(4)];
    const char* line_end = std::array{"\n", "\r\n", "\r"}.at(random.below(3));
    const bool long_file = random.below(10) == 0;  // longer than one read
    const Index columns = long_file && random.below(2) == 0 ? 15000 : between(random, 2, 9);
    const bool commas = separator != ',' && random.below(2) == 0;
    Rows rows(long_file ? 30000 / columns : between(random, 1, 9), std::vector<double>(columns));
    std::string text = random.below(2) == 0 ? "A title"s + line_end + line_end : "";
    if (separator == ' ' && !text.empty()) text.insert(0, "# ");
    for (auto& row : rows) {
      for (double& value : row) value = random.normal() * std::pow(10, between(random, -9, 9));
      std::string line = fmt::format("{}", fmt::join(row, std::string(1, separator)));
      if (commas) std::ranges::replace(line, '.', ',');
      text += line + line_end;
    }
    EXPECT_EQ(read(text), rows);
  });
}

TEST_F(Table, ArbitraryTextIsReadOrRefusedButNeverCrashes) {
  constexpr std::string_view letters = "0112.,,;\t \n\n\r\"#-ex";
  for_all(500, [&](Random& random) {
    std::string text;
    for (Index count = between(random, 1, 24); count > 0; --count) {
      text += letters[random.below(std::ssize(letters))];
    }
    EXPECT_NO_THROW(refusal(text, random.below(2) == 0 ? Names{} : Names{"x"})) << text;
  });
}

TEST_F(Table, WrittenWordsReadBackAndAreNeverFormulas) {
  for (const std::string words : {"plain", "a,b", "say \"hi\"", "two\nlines", "#1", "-3.5"}) {
    TableReader table(saved("name,x\n" + csv_cell(words) + ",1\n"), {"name", "x"});
    ASSERT_TRUE(table.next());
    EXPECT_EQ(table.text(0), words);
  }
  EXPECT_EQ(csv_cell("=1+1"), "'=1+1");
  EXPECT_EQ(csv_cell(" @SUM(A1,A2)"), "\"' @SUM(A1,A2)\"");
}

}  // namespace
}  // namespace starling
