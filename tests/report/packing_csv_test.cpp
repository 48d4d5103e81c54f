#include "stepgraph/report/packing_csv.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/solve/pack.hpp"
#include "support/catch.hpp"

namespace packing_csv_test {

using namespace stepgraph;

std::string fault(std::string_view text) {
  const Result<PackingTable> table = read_packing_csv(text);
  return table ? "no error" : table.error().message();
}

std::string row_fault(const std::string& rows) { return fault("id,lower,upper,size\n" + rows); }

std::string packed(std::string_view text) {
  const PackingTable table = read_packing_csv(text).value();
  return write_packing_csv(table, pack(table.buffers).value().offsets()).value();
}

TEST_CASE("packing CSV: a spreadsheet's forms read like a clean file") {
  for (const std::string_view text : {
           "id,lower,upper,size\n007,0,3,16\nb,2,5,8\n",
           "\xEF\xBB\xBFid,lower,upper,size\r\n007,0,3,16\r\nb,2,5,8",
           "id,lower,upper,size\r007,0,3,16\rb,2,5,8\r",
           "\"id\",\"lower\",\"upper\",\"size\"\n\"007\",\"0\",\"3\",\"16\"\n\"b\",2,5,8\n",
           "\n,,,\nid,lower,upper,size,,\n\n007,0,3,16,,\n , ,,\nb,2,5,8,,,\n,,,\n",
           "Size;UPPER;note;Id;Lower\n16;3;\"x;\ny\";007;0\n8;5;;b;2\n",
           "id\tlower\tupper\tsize\talignment\n007\t0\t3\t16\t\nb\t2\t5\t8\t1\n",
           "id, lower, upper, size\n 007 , 0, 3, 16.0\n \"b\" , 2, 5, 8.00\n",
           "sep=;\r\nid;lower;upper;size\r\n007;0;3;16\r\nb;2;5;8\r\n",
           "\xEF\xBB\xBF\"SEP=|\"\nid|lower|upper|size\n007|0|3|16\nb|2|5|8\n",
           "\"a;b;c;d;e;f\",id,lower,upper,size\n,007,0,3,16\n,b,2,5,8\n",
           "who, why;id;lower;upper;size\n;007;0;3;16\n;b;2;5;8\n",
           "buffer_id,start,end,size,gaps\n007,0,2,16,\nb,2,4,8,\n",
       }) {
    INFO(text);
    const PackingTable table = read_packing_csv(text).value();
    CHECK(table.ids == std::vector<std::string>{"007", "b"});
    CHECK(table.buffers == std::vector<Buffer>{{0, 3, 16}, {2, 5, 8}});
  }
}

TEST_CASE("packing CSV: alignments, and a header alone") {
  CHECK(read_packing_csv("id,lower,upper,size,alignment\na,0,1,2,24").value().buffers ==
        std::vector<Buffer>{{0, 1, 2, 24}});
  CHECK(read_packing_csv("id,lower,upper,size").value().buffers.empty());
}

TEST_CASE("packing CSV: a bad row is named by its line") {
  CHECK(row_fault("\r\n\"a\r\nb\",0,1,1\r\nc,0,1\r\n") == "line 5: size is missing");
  CHECK(row_fault("a,2,1,1") == "line 2: the buffer ends before it starts");
  CHECK(row_fault("a,0,1,1\na,0,1,1") == "line 3: id \"a\" is also on line 2");
  CHECK(row_fault("a,0,1,1\nb,1,2,2\nTotal,1,3,3").starts_with("line 4: this is a row of totals"));
  CHECK(row_fault(",0,1,1") == "line 2: id is missing");
  CHECK(row_fault("a,0,1,1,024") == "line 2: the row has more cells than the header's 4");
  CHECK(row_fault("\"a,0,1,1\n") == "line 2: a quote is never closed");
  CHECK(row_fault("\"a\"b,0,1,1\n") == "line 2: text follows a closing quote");
  CHECK(row_fault("a,0,1,18446744073709551616").ends_with("does not fit in 64 bits"));
  for (const std::string number : {"-1", "1.5", "1.000", "1E+06", "0x10", "1 024"}) {
    CHECK(row_fault("a,0,1," + number).starts_with("line 2: size \"" + number + "\" is not"));
  }
  CHECK(row_fault("a,0,1,\x1b[2J").starts_with("line 2: size \"?[2J\""));
  CHECK(fault("id,lower,upper,size,alignment\na,0,1,1,0").starts_with("line 2: alignment"));
}

TEST_CASE("packing CSV: a bad file says why") {
  CHECK(fault("\n\n") == "the file is empty");
  CHECK(fault("id,lower,size\n").starts_with("line 1: the header has no column \"upper\""));
  CHECK(fault("sep=;\nid;lower;upper;size\na;0;1\n") == "line 3: size is missing");
  CHECK(fault("id,lower,upper,end,size\n") == "line 1: two columns give upper");
  CHECK(fault(std::string_view("\xFF\xFEi\0d\0", 6)).ends_with("save it as UTF-8 CSV"));
  CHECK(row_fault(std::string(5000, 'a')) == "line 2: more than 4096 bytes in a cell");
  CHECK(row_fault(std::string(20'000, ',')) == "line 2: more than 16384 columns");
}

TEST_CASE("packing CSV: ids stay text, and read back as they were") {
  PackingTable table{.ids = {"a", "=1+2", "x,\"y\"", "-3", "'@b", " c\nd", "'e"}, .buffers = {}};
  table.buffers.assign(7, {2, 2, 3});
  const std::vector<std::uint64_t> offsets(7, 4);
  const std::string text = write_packing_csv(table, offsets).value();
  CHECK(text ==
        "id,lower,upper,size,offset\na,2,2,3,4\n'=1+2,2,2,3,4\n\"x,\"\"y\"\"\",2,2,3,4\n"
        "-3,2,2,3,4\n''@b,2,2,3,4\n\" c\nd\",2,2,3,4\n'e,2,2,3,4\n");
  CHECK(read_packing_csv(text).value().ids == table.ids);
  CHECK(!write_packing_csv(table, {}).has_value());
}

TEST_CASE("packing CSV: the output keeps every column, and packs to itself") {
  const auto check = [](std::string_view input, const std::string& output) {
    CHECK(packed(input) == output);
    CHECK(packed(output) == output);
  };
  check("id,lower,upper,size,alignment\na,0,2,100,64\nb,0,2,10,64\n",
        "id,lower,upper,size,alignment,offset\na,0,2,100,64,0\nb,0,2,10,64,128\n");
  check("id,lower,upper,size,offset\na,0,2,64,32\nb,0,2,32,\n",
        "id,lower,upper,size,offset\na,0,2,64,32\nb,0,2,32,0\n");
  check(
      "\"x;y\";Offset;Size;Buffer;start;end;;alignment;note\r\n"
      "1,5;;08.0;a;0;1;-;;\" \"\"p\"\"\nq\"\r\n\r\n=B1;8;4;b;1;1\r\n",
      "\"x;y\",Offset,Size,Buffer,start,end,,alignment,note\n"
      "\"1,5\",0,08.0,a,0,1,-,,\" \"\"p\"\"\nq\"\n=B1,8,4,b,1,1,,,\n");
}

TEST_CASE("packing CSV: a table that was changed after reading is written as it now is") {
  PackingTable table = read_packing_csv("id,start,end,size,note\na,0,1,8,x\nb,0,1,8,y\n").value();
  table.ids = {"c", "b", "d"};
  table.buffers = {{2, 5, 1}, {0, 2, 9, 4}, {0, 0, 1}};
  CHECK(write_packing_csv(table, std::vector<std::uint64_t>{0, 4, 0}).value() ==
        "id,start,end,size,note,alignment,offset\nc,2,4,1,,,0\nb,0,1,9,y,4,4\nd,1,0,1,,,0\n");
}

TEST_CASE("packing CSV: pins that cannot be kept are refused by id") {
  const std::string header = "id,lower,upper,size,offset,alignment\n";
  CHECK(fault(header + "a,0,2,64,32\nb,0,2,8\nc,1,3,8,90\n") ==
        "buffers \"a\" (line 2) and \"c\" (line 4) are pinned at 32 and 90, where they overlap at "
        "time 1");
  CHECK(fault(header + "a,0,2,8,4,8").starts_with("buffer \"a\" (line 2) is pinned at 4, which"));
  CHECK(fault(header + "a,0,2,8,18446744073709551615").starts_with("buffer \"a\" (line 2) is"));
  CHECK(fault(header + "a,0,2,8,-1").starts_with("line 2: offset \"-1\" is not"));
}

TEST_CASE("packing CSV: gaps, with windows and with inclusive ends") {
  const std::vector<Gap> gaps{{2, 4}, {4, 7, 8, 16}};
  const auto gaps_of = [](const char* text) {
    return read_packing_csv(text).value().buffers[0].gaps;
  };
  CHECK(gaps_of("id,lower,upper,size,gaps\na,0,9,32,2-4 4-7@8:16") == gaps);
  CHECK(gaps_of("id,lower,upper,size,gaps\na,0,9,32,\" 4-7@8:16  2-4\"") == gaps);
  CHECK(gaps_of("id,start,end,size,gaps\na,0,8,32,2-3 4-6@8:16") == gaps);
  CHECK(packed("id,start,end,size,gaps\na,0,8,32,02-3\nb,2,3,32,\n") ==
        "id,start,end,size,gaps,offset\na,0,8,32,02-3,0\nb,2,3,32,,0\n");

  PackingTable table = read_packing_csv("id,start,end,size\na,0,8,32\n").value();
  table.buffers[0].gaps = gaps;
  table.buffers[0].uses = 5;
  CHECK(write_packing_csv(table, std::vector<std::uint64_t>{0}).value() ==
        "id,start,end,size,uses,gaps,offset\na,0,8,32,5,2-3 4-6@8:16,0\n");
}

TEST_CASE("packing CSV: a bad gap, bank or count of uses is named by its line") {
  const auto gap_fault = [](const std::string& cell) {
    return fault("id,lower,upper,size,gaps\na,1,9,4," + cell);
  };
  for (const std::string gap :
       {"3", "3-", "3-Feb", "2-3-4", "2-3@", "2-3@1", "-2-3", "2-3@1:2:3"}) {
    CHECK(gap_fault("1-2 " + gap).starts_with("line 2: gap \"" + gap + "\" is not"));
  }
  CHECK(gap_fault("3-2") == "line 2: the buffer has a gap that ends before it starts");
  CHECK(gap_fault("0-2") == "line 2: the buffer has a gap outside its life");
  CHECK(gap_fault("2-5 4-6").starts_with("line 2: the buffer has gaps that overlap"));
  CHECK(gap_fault("2-3@1:5") == "line 2: the buffer has a gap's window outside its bytes");
  CHECK(fault("id,lower,upper,size,bank\na,0,1,1,4294967296") == "line 2: bank must be below 1024");
  CHECK(fault("id,lower,upper,size,uses\na,0,1,1,0.5").starts_with("line 2: uses \"0.5\" is not"));
}

TEST_CASE("packing CSV: pins clash only within a bank, and outside gaps") {
  const std::string header = "id,lower,upper,size,offset,bank,gaps\na,0,9,8,0,,2-4 5-6@0:4\n";
  CHECK(fault(header + "b,0,9,8,0,1\nc,2,4,8,0,0\nd,5,6,4,4") == "no error");
  CHECK(fault(header + "b,5,6,4,3,0").ends_with("where they overlap at time 5"));
}

}  // namespace packing_csv_test
