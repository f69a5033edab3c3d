#include "data/patients/patient_list.h"

#include "core/error.h"
#include "data/fixtures.h"
#include "data/patients/patient_ids.h"
#include "platform/files.h"

namespace denoise::data {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(PatientIds, UsesFirstDirectoryThatIsNotDescriptor) {
  const auto identify_by_paths = [](const std::vector<std::string>& relative_paths) {
    std::vector<io::Stack> stacks(relative_paths.size());
    for (size_t index = 0; index < relative_paths.size(); ++index)
      stacks[index].relative_path = relative_paths[index];
    return identify_patients(stacks);
  };
  for (const std::vector<std::string>& relative_paths : std::vector<std::vector<std::string>>{
           {"all/anna/a/0.png", "all/anna/b/0.png", "all/ben/a/0.png"},
           {"1mm/L067/0.png", "3mm/L067/0.png", "3mm/L096/0.png"},
           {"L067_quarter_1mm/0.png", "L067_quarter_3mm/0.png", "L096_quarter_3mm/0.png"},
           {"train/p1/0.png", "Test/p1/0.png", "train/p2/0.png"}}) {
    const std::vector<std::string> patient_ids = identify_by_paths(relative_paths);
    ASSERT_EQ(patient_ids.size(), 3) << relative_paths[0];
    EXPECT_EQ(patient_ids[0], patient_ids[1]);
    EXPECT_NE(patient_ids[0], patient_ids[2]);
  }
  EXPECT_TRUE(identify_by_paths({"a/0.png", "a/1.png"}).empty());
  EXPECT_TRUE(identify_by_paths({"sigma15/0.png", "sigma25/0.png"}).empty());
}

std::vector<int64_t> parse_patient_list(std::string_view text) {
  const TemporaryDirectory directory;
  platform::write_file_atomically(directory / "ids.csv", text);
  return read_patient_list(directory / "ids.csv");
}

TEST(PatientList, KeepsIntegerIdentifiersInEveryLayout) {
  for (const char* text :
       {"4\n0\n12\n", "4\r\n0\r\n12", "4\r0\r12\r", "\uFEFF4\n0\n12\n", "patient\n4\n\n0\n12\n\n",
        "\"4\";\n 0 ,\n12\t\n", "4.0\n0e0\n1.2e+01", "# ids\n004\n0\n12", ",0\n0,4\n1,0\n2,12",
        "1 4\n2 0\n3  12", "Patient list\n\nAge;Patient ID\n50;4\n60;0\n70;12",
        "slice,patient\n2,12\n0,4\n1,0", "sep=;\nnr;Proband\n1;4\n2;0\n3;12",
        "Patients\na.png\t4\nb.png\t0\nc.png\t12",
        "patient,note\n4,\"a, \"\"b\"\"\nc\"\n0,\n12,d"}) {
    EXPECT_THAT(parse_patient_list(text), ElementsAre(4, 0, 12)) << text;
  }
  using std::string_view_literals::operator""sv;
  EXPECT_THAT(parse_patient_list("\xFF\xFE\x34\0\r\0\n\0\x37\0"sv), ElementsAre(4, 7));
  EXPECT_THAT(parse_patient_list("\xFE\xFF\0\x34\0\n\0\x37"sv), ElementsAre(4, 7));
}

TEST(PatientList, AcceptsAnyIdentifiers) {
  for (const char* text :
       {"L067\nl067 \nLIDC-IDRI-0001", "David\nDavid\nJane Doe", "patient A\npatient A\npatient B",
        "\"Doe, J\"\n\"Doe, J\"\n\"Doe, K\"", "1.2.840.1\n1.2.840.1\n1.2.840.2",
        "12345678901234567890\n12345678901234567890\n12345678901234567891",
        ",patient\n0,L067\n1,L067\n2,L096", "file,subject\ns0.png,a\ns1.png,a\ns2.png,b",
        "Patient ID (anonymised)\nL1\nL1\nL2"}) {
    const std::vector<int64_t> patient_ids = parse_patient_list(text);
    ASSERT_EQ(patient_ids.size(), 3) << text;
    EXPECT_EQ(patient_ids[0], patient_ids[1]) << text;
    EXPECT_NE(patient_ids[0], patient_ids[2]) << text;
  }
}

TEST(PatientList, RejectsMissingOrAmbiguousIdentifiers) {
  for (const char* text : {"4\n0,3\n7\n", "4\nn/a\n", "# ids\nx\n4\n",
                           "file,patient\na.png,\nb.png,1", "\nL1,a\nL2,b"}) {
    EXPECT_THAT([&] { parse_patient_list(text); },
                ThrowsMessage<InputError>(HasSubstr("ids.csv:2:")))
        << text;
  }
}

TEST(PatientList, MatchesFileNamesInAnyOrder) {
  PairedStacks stacks;
  for (const char* name : {"a/2.npy", "a/10.npy", "b/2.npy"}) {
    io::Stack& stack = stacks.inputs.emplace_back();
    stack.path = stack.relative_path = name;
    stack.reader = std::make_shared<RampReader>(2, Extent{1, 1});
  }
  stacks.targets = stacks.inputs;
  const TemporaryDirectory directory;
  const auto read_patient_ids = [&](const char* text) {
    platform::write_file_atomically(directory / "ids.csv", text);
    return read_slice_patients(directory / "ids.csv", stacks);
  };
  EXPECT_THAT(read_patient_ids("C:\\low\\b\\2.npy,3\nlow/a/10.NPY,2\n./a/2.npy,1\nc/2.npy,4"),
              ElementsAre(1, 1, 2, 2, 3, 3));
  EXPECT_THAT(read_patient_ids("date,patient\n1/2/2020,1\n1/3/2020,2\n1/4/2020,3"),
              ElementsAre(1, 1, 2, 2, 3, 3));
  EXPECT_THAT(read_patient_ids("file,slice,patient\na/2,1,5\na/2,0,6\na/10,0,2\nb/2,0,3"),
              ElementsAre(6, 5, 2, 2, 3, 3));
  EXPECT_THAT([&] { read_patient_ids("a/2.npy,1\na/10.npy,2\nc/2.npy,3"); },
              ThrowsMessage<InputError>(HasSubstr("no row for b/2.npy")));
}

TEST(PatientList, SelectsRowsOfPresentShards) {
  const TemporaryDirectory directory;
  const std::filesystem::path list_path = directory / "ids.csv";
  std::string text;
  for (int i = 0; i < 3 * 128 + 2; ++i) text += std::to_string(i) + "\n";
  platform::write_file_atomically(list_path, text);
  const auto create_shard = [](int shard_index, int slice_count) {
    Shard shard;
    shard.index = shard_index;
    shard.targets = std::make_shared<RampReader>(slice_count, Extent{1, 1});
    return shard;
  };
  const auto patient_ids =
      read_shard_patients({create_shard(1, 128), create_shard(3, 2)}, list_path);
  EXPECT_EQ(patient_ids.size(), 130);
  EXPECT_EQ(patient_ids.front(), 128);
  EXPECT_EQ(patient_ids.back(), 385);
  EXPECT_THROW(read_shard_patients({create_shard(3, 5)}, list_path), InputError);
}

}  // namespace
}  // namespace denoise::data
