#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/scratch_folder.hpp"
#include "launch/doctor/diagnosis.hpp"
#include "launch/hosts.hpp"
#include "launch/overview.hpp"
#include "property.hpp"

namespace starling::launch {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

class Files : public testing::Test {
 protected:
  std::string write(const std::string& name, const std::string& text) const {
    write_file(folder / name, text);
    return folder / name;
  }

  /// Each host as NAME=USER@ADDRESS:PORT*SLOTS.
  Words hosts_in(const std::string& text) const {
    Words found;
    for (const HostEntry& host : read_hosts(write("hosts", text))) {
      found.push_back(
          fmt::format("{}={}@{}:{}*{}", host.name, host.user, host.address, host.port, host.slots));
    }
    return found;
  }

  starling::ScratchFolder folder;
};

using HostFile = Files;
using Inventory = Files;
using Sensors = Files;

TEST_F(HostFile, MeansTheSameHoweverItIsTyped) {
  for (const char* text :
       {"a slots=2\nb\n", "a:2\nb:1", "a\nb\na\n", "a, b\nA", "a: 2\nb", "a : 2\n\n\tb  \n",
        "\xef\xbb\xbf# my stack\r\na\tSLOTS = 2 # head\r\nb\r\n", "a max-slots=2\rb\r",
        "a slots=2 max_slots=4 // head\nb#last", "a:2 ifhn=a-eth\nb binding=user:0"}) {
    EXPECT_THAT(hosts_in(text), ElementsAre("a=@a:0*2", "b=@b:0*1")) << text;
  }
}

TEST_F(HostFile, TakesUsersPortsRangesAndIpv6) {
  EXPECT_THAT(hosts_in("pi@a:4\nb username=me port=2222\nn[09-10]\n[fe80::1]:2\nfe80::2"),
              ElementsAre("a=pi@a:0*4", "b=me@b:2222*1", "n09=@n09:0*1", "n10=@n10:0*1",
                          "fe80::1=@fe80::1:0*2", "fe80::2=@fe80::2:0*1"));
}

TEST_F(HostFile, ThatIsAmbiguousOrWrongIsRefusedWithTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"# nothing\n", "lists no hosts"},
      {"a\n10.0.0.2 b\n", "line 2: 'b' is not a setting"},
      {"a slots=0", "slots must be from 1 to 1024, not '0'"},
      {"a slot=2", "'slot' is not one of"},
      {"a:2222", "write port=2222 or slots=2222"},
      {"a;b", "'a;b' is not a host name"},
      {"$(a)", "is not a host name"},
      {"-v", "is not a host name"},
      {"n[4:1]", "is empty"},
      {"n[1:x]", "is not a range"},
      {"n[1:99999999999]", "over 4096 hosts"},
      {"n[1:999][1:999][1:999]", "over 4096 hosts"},
      {std::string("\xff\xfe"
                   "a\0",
                   4),
       "UTF-16"},
      {std::string(1 << 21, '\n'), "over 1 MB"},
      {"[s]\na b", "line 2: 'b' is not NAME=VALUE"},
      {"[s]\na\nansible_user=pi", "belongs under [s:vars]"},
      {"[s]\na\n[t:vars]\nx=1", "line 3: there is no section [t]"},
      {"[s:kids]\na", "should end in :vars or :children"},
      {"[s:children]\nt\n[t:children]\ns", "among its own children"},
      {"[s]\na ansible_host='{{ ip }}'", "host a: ansible_host is a template"},
      {"all:\n  hosts:\n  a:\n", "line 3: 'a' is not hosts, children or vars"},
      {"all:\n  hosts: [a\n", "not valid YAML"},
      {"all: &a\n  children:\n    again: *a\n", "nested too deeply"}};
  for (const auto& [text, cause] : cases) {
    const auto read = [&, &text = text] { hosts_in(text); };
    EXPECT_THAT(read, ThrowsMessage<InputError>(HasSubstr(cause))) << text.substr(0, 60);
  }
}

TEST_F(HostFile, OfArbitraryPiecesIsReadOrRefusedCleanly) {
  const Words pieces{
      "a", "[", "]", ":",    "1",     " ",      "\n", "=",    ",",        "@",
      "'", "#", "-", "\"\"", "slots", "hosts:", "  ", "vars", "children", "ansible_host",
      "{", "}", ";", "//",   "<<"};
  for_all(1500, [&](Random& random) {
    std::string text;
    for (Index left = between(random, 1, 12); left > 0; --left)
      text += pieces[random.below(std::ssize(pieces))];
    try {
      EXPECT_THAT(hosts_in(text), testing::Each(testing::MatchesRegex("[^-$ '#][^$ '#]*"))) << text;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::StartsWith(folder / "")) << text;
    }
  });
}

TEST_F(Inventory, MeansTheSameAsIniYamlAndJson) {
  for (const char* text :
       {"[s1]\nn[1:2]\n[s2] ; second\nb:2200 ansible_host=10.0.0.9 slots=2\n[pi:children]\ns1\ns2\n"
        "[pi:vars]\nansible_user = pi # all\n[s2:vars]\nansible_ssh_user='me'\n",
        "---\npi:\n  vars: {ansible_user: pi}\n  children:\n    s1:\n      hosts:\n        "
        "n[1:2]:\n"
        "    s2:\n      vars: &me {ansible_user: me}\n      hosts:\n        b:\n          <<: *me\n"
        "          ansible_host: 10.0.0.9\n          ansible_port: 2200\n          slots: 2\n",
        R"({"all": {"vars": {"ansible_user": "pi"}, "hosts": ["n1", "n2", {"b:2200":
           {"ansible_host": "10.0.0.9", "ansible_user": "me", "slots": 2}}]}})"}) {
    EXPECT_THAT(hosts_in(text), ElementsAre("n1=pi@n1:0*1", "n2=pi@n2:0*1", "b=me@10.0.0.9:2200*2"))
        << text;
  }
}

TEST_F(Inventory, TakesVariablesFromTheFoldersBesideIt) {
  write("group_vars/all.yml", "ansible_user: pi\n");
  write("group_vars/s/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n3031\n");
  write("host_vars/b/main.yml", "ansible_host: 10.0.0.2\n");
  EXPECT_THAT(hosts_in("[s]\na ansible_user=me\nb"),
              ElementsAre("a=me@a:0*1", "b=pi@10.0.0.2:0*1"));
}

TEST(Shell, GetsAnyTextBackFromItsQuotes) {
  for_all(10, [](Random& random) {
    std::string text = "'\\'$x`y`\"\n";
    for (int count = 0; count < 60; ++count) text += static_cast<char>(between(random, 1, 255));
    EXPECT_EQ(output_of({"/bin/sh", "-c", "printf %s " + shell_quoted(text)}), text);
  });
}

const Interface docker{"docker0", 0xac110001, 16};

Attachment board(std::uint32_t number) {
  return {{docker, {"wlan0", 0xc0a80100 + number, 24, true}, {"eth0", 0x0a000000 + number, 24}}};
}

TEST(Route, PrefersTheUsersChoiceThenTheSettingThenSshThenAWire) {
  Attachment node = board(2);
  EXPECT_EQ(choose_route(board(1), node, "").node.name, "eth0");
  node.ssh_client = "192.168.1.1";
  node.ssh_address = "192.168.1.2";
  EXPECT_EQ(choose_route(board(1), node, "").node.name, "wlan0");
  node.configured = "docker0";
  EXPECT_EQ(choose_route(board(1), node, "").node.name, "wlan0");
  node.configured = "lo,10.0.0.0/8";
  EXPECT_EQ(choose_route(board(1), node, "").head.subnet(), "10.0.0.0/24");
  EXPECT_EQ(choose_route(board(1), node, "wlan0").head.address_text(), "192.168.1.1");
  EXPECT_FALSE(choose_route(board(1), node, "docker0").exists());
}

Words kinds_found(const Health& health, const Interface& interface = {"eth0", 0x0a000002, 24}) {
  const Chart chart{.identity = Identity{.mpi = "Open MPI 4.1.4", .network = {{interface}}},
                    .health = health,
                    .interface = interface};
  Words kinds;
  for (const Finding& finding : diagnose(chart, chart)) kinds.push_back(finding.kind);
  return kinds;
}

TEST_F(Sensors, OfASoundBoardRaiseNothingAndEachFaultOneFinding) {
  const auto examine = [&] {
    Health health = read_sensors(folder / "");
    health.usable_cores = 4;
    health.memory = 850'000'000;
    health.gpu = "Mali400";
    return health;
  };
  for (int core = 0; core < 4; ++core) {
    for (const char* limit : {"cpuinfo_max_freq", "scaling_max_freq"}) {
      write(fmt::format("devices/system/cpu/cpu{}/cpufreq/{}", core, limit), "1368000\n");
    }
  }
  write("devices/system/cpu/cpuidle/current_driver", "none\n");
  write("class/thermal/thermal_zone0/temp", "48312\n");
  write("class/net/eth0/speed", "1000\n");
  EXPECT_EQ(examine().cores, 4);
  EXPECT_THAT(kinds_found(examine()), IsEmpty());
  EXPECT_THAT(kinds_found(examine(), {"wlan0", 0xc0a80102, 24, true}), ElementsAre("interface"));

  write("devices/system/cpu/cpu2/cpufreq/scaling_governor", "powersave\n");
  write("devices/system/cpu/cpu2/cpufreq/scaling_min_freq", "480000\n");
  EXPECT_EQ(examine().clock_mhz, 480);
  write("class/thermal/thermal_zone1/temp", "82\n");
  write("class/net/eth0/speed", "100\n");
  Health health = examine();
  health.mpirun = "MPICH";
  health.binding_setting = "core";
  health.gpu_is_software = true;
  EXPECT_THAT(kinds_found(health),
              ElementsAre("slow_link", "cores", "mpirun", "heat", "clock", "gpu"));
}

TEST_F(Sensors, OfARaspberryPiTellOfLowVoltageAndThrottlingNowAndSinceItBooted) {
  const auto problems = [&] {
    Health health = read_sensors(folder / "");
    health.memory = 850'000'000;
    health.gpu = "V3D 4.2";
    const Chart chart{.identity = Identity{}, .health = health};
    Words found;
    for (const Finding& finding : diagnose(chart, chart)) found.push_back(finding.problem);
    return found;
  };
  const std::string flags = "bus/platform/drivers/raspberrypi-firmware/soc:firmware/get_throttled";
  write("class/hwmon/hwmon1/name", "rpi_volt\n");
  write("class/hwmon/hwmon1/in0_lcrit_alarm", "0\n");
  write(flags, "0\n");
  EXPECT_THAT(problems(), IsEmpty());
  write(flags, "50000\n");
  EXPECT_THAT(problems(), ElementsAre("its supply voltage has been too low",
                                      "its firmware has been lowering its clock"));
  write(flags, "80008\n");
  write("class/hwmon/hwmon1/in0_lcrit_alarm", "1\n");
  EXPECT_THAT(problems(),
              ElementsAre("its supply voltage is too low", "its firmware is lowering its clock"));
}

/// A job on the first of two nodes, which has computed for two seconds after a start of three.
struct Watched {
  Watched(double seconds_left, Phase phase) {
    nodes.emplace_back(HostEntry{.name = "head"}, true);
    nodes.emplace_back(HostEntry{.name = "far\033"}, false);
    overview.emplace(std::vector<Member>{{&nodes.front()}});
    RankNews news{.work = 5, .progress = {{"stepping", "", 0.5, 2, seconds_left}}};
    news.seconds.at(static_cast<std::size_t>(phase)) = 2;
    overview->hear(nodes.front(), news, 5);
  }

  std::list<Node> nodes;
  std::optional<Overview> overview;
};

TEST(Overview, GrowsAJobOnlyIfThatSavesMoreThanARestartCosts) {
  EXPECT_TRUE(Watched(60, Phase::compute).overview->pays_to_grow(2));
  EXPECT_FALSE(Watched(60, Phase::compute).overview->pays_to_grow(1.05));
  EXPECT_FALSE(Watched(10, Phase::compute).overview->pays_to_grow(2));
  EXPECT_FALSE(Watched(600, Phase::wait).overview->pays_to_grow(2));
}

TEST(Overview, ShowsEachNodesSharePhaseTemperatureAndFaults) {
  Watched job(60, Phase::compute);
  job.overview->feel(job.nodes.front(), 61);
  job.nodes.back().trouble = Finding{"unreachable", "it does not answer"};
  job.nodes.back().losses = 1;
  EXPECT_EQ(
      job.overview->lines(job.nodes, 80),
      (Words{"stepping [##########          ]  50% 1:00 left", "  head  100%  compute     61 C",
             "  far?  left out: it does not answer  1 fault"}));
}

}  // namespace
}  // namespace starling::launch
