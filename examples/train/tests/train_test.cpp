// Runs the program as a user does.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <regex>
#include <string>
#include <vector>

#include <frit/io.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace {

using testing::HasSubstr;

constexpr const char* kLine = "the caf\xC3\xA9 by the sea";

struct Outcome {
  int status = 0;
  std::string sample;
  std::string log;
};

class Train : public testing::Test {
 protected:
  Train() {
    create_directories(folder);
    write("text", repeated(std::string(kLine) + "\n"));
  }
  ~Train() override { remove_all(folder); }

  static std::string repeated(const std::string& line) { return line + line + line + line; }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
  }

  std::string read(const std::string& name) const {
    std::ifstream file(folder / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  /// `before` is a shell command. The checkpoint is train.safetensors unless the options name one.
  Outcome run(const std::string& options, const std::string& before = ":",
              const std::string& launcher = "") const {
    const std::string command = "cd '" + folder.string() + "' && " + before + " && exec " +
                                launcher + " '" + TRAIN_PROGRAM +
                                "' --layers 1 --width 16 --context 8 " + options + " >sample 2>log";
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    return {status, read("sample"), read("log")};
  }

  std::filesystem::path folder = testing::TempDir() + "train_test_" + std::to_string(getpid());
};

/// The number that follows each `label` in the log.
std::vector<double> numbers_after(const std::string& label, const std::string& log) {
  const std::regex pattern(label + " +([0-9.]+)");
  std::vector<double> numbers;
  for (std::sregex_iterator match(log.begin(), log.end(), pattern), end; match != end; ++match) {
    numbers.push_back(std::stod((*match)[1]));
  }
  return numbers;
}

TEST_F(Train, LearnsATextAndStopsCompiling) {
  write("text", "\xEF\xBB\xBF" + repeated(std::string(kLine) + "\r\n"));
  const Outcome outcome = run("text --steps 600 --report-every 5 --learning-rate 0.01");
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  const std::vector<double> losses = numbers_after("loss", outcome.log);
  const std::vector<double> kernels = numbers_after("ms/step", outcome.log);
  ASSERT_EQ(losses.size(), 120);
  EXPECT_GT(losses.front(), 2);
  EXPECT_LT(losses.back(), 0.3);
  EXPECT_EQ(kernels.front(), kernels.back());
  EXPECT_THAT(outcome.sample, HasSubstr(std::string(kLine) + "\n"));
  EXPECT_EQ(frit::load_safetensors_metadata(folder / "train.safetensors").at("vocabulary"),
            "\n abcefhsty\xC3\xA9");
}

TEST_F(Train, ResumesExactlyAfterAKillDuringASave) {
  ASSERT_EQ(run("text --sample 0 --steps 6 --checkpoint unbroken").status, 0);
  ASSERT_EQ(run("text --sample 0 --steps 3").status, 0);
  const std::string whole = read("train.safetensors");

  // The system kills the process when the file that it writes reaches 20 KiB of about 50.
  const Outcome killed = run("text --sample 0 --steps 6", "ulimit -c 0 && ulimit -f 40");
  ASSERT_TRUE(WIFSIGNALED(killed.status) && WTERMSIG(killed.status) == SIGXFSZ) << killed.log;
  EXPECT_THAT(killed.log, HasSubstr("step 6/6"));
  EXPECT_TRUE(read("train.safetensors") == whole);

  EXPECT_THAT(run("text --sample 0 --steps 6").log, HasSubstr("resuming from step 3"));
  EXPECT_TRUE(read("train.safetensors") == read("unbroken"));
}

#ifdef MPIRUN
TEST_F(Train, FollowsTheLossOfOneProcessOnTwoRanksAndResumesOnThree) {
  const std::string options = "text --sample 20 --report-every 1 --batch 5 --learning-rate 0.1";
  const Outcome alone = run(options + " --steps 20 --checkpoint alone");
  const Outcome two = run(options + " --steps 10", ":", MPIRUN " -n 2");
  const Outcome three = run(options + " --steps 20", ":", MPIRUN " -n 3");
  ASSERT_EQ(numbers_after("loss", alone.log).size(), 20);
  EXPECT_THAT(numbers_after("loss", two.log + three.log),
              testing::Pointwise(testing::DoubleNear(2e-3), numbers_after("loss", alone.log)));
  EXPECT_EQ(three.sample.size(), alone.sample.size());
}

TEST_F(Train, EndsOnAllRanksWhenOneIsKilledAndKeepsTheCheckpoint) {
  // The second rank is killed once it has used three seconds of processor time.
  write("limit", R"(ulimit -c 0; [ $OMPI_COMM_WORLD_RANK = 1 ] && ulimit -t 3; exec "$@")");
  const Outcome killed =
      run("text --steps 100000000 --save-every 10", ":", "timeout 100 " MPIRUN " -n 2 sh limit");
  EXPECT_THAT(killed.log, testing::ContainsRegex("rank 1 .* exited on[ \n]signal"));
  EXPECT_THAT(run("text --sample 0 --steps 0").log, HasSubstr("resuming from step"));
}
#endif

TEST_F(Train, NamesWhatIsWrongAndKeepsTheCheckpoint) {
  ASSERT_EQ(run("text --sample 0 --steps 0").status, 0);
  const std::string whole = read("train.safetensors");
  write("other", "quite other letters");
  write("empty", "\xEF\xBB\xBF");
  write("short", "12345678");
  write("latin", "the caf\xE9 by the sea");
  write("cut", whole.substr(0, whole.size() / 2));
  frit::save_safetensors(folder / "foreign", {});
  frit::save_safetensors(folder / "newer", {}, {{"format", "frit-train"}, {"version", "2"}});
  for (const auto& [options, message] : std::vector<std::pair<std::string, std::string>>{
           {"empty", "empty is empty"},
           {"short", "it has 8 characters and needs 9"},
           {"latin", "not UTF-8, at byte 7"},
           {"other", "a text with other characters"},
           {"text --heads 2", "trained with --heads 4, not 2"},
           {"text --heads 3", "not a multiple of --heads 3"},
           {"text --checkpoint cut", "cannot resume from cut"},
           {"text --checkpoint foreign", "not a checkpoint of this program"},
           {"text --checkpoint newer", "has version 2"},
           {"text --checkpoint absent/file", "cannot write"},
       }) {
    const Outcome outcome = run(options);
    EXPECT_EQ(WEXITSTATUS(outcome.status), 1) << options;
    EXPECT_THAT(outcome.log, HasSubstr(message));
  }
  EXPECT_TRUE(read("train.safetensors") == whole);
  EXPECT_EQ(read("cut").size(), whole.size() / 2);
}

}  // namespace
