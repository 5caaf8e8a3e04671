"""What each machine is given beyond Debian: names, keys, the inventory, and perhaps the program."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from .plan import ADMIN, PC, ClusterError, Plan
from .system import call, write

# The program starts or loads these as it goes, so its header does not name them.
ON_DEMAND = ["fonts-dejavu-core", "libegl1", "libgles2", "libgl1-mesa-dri"]
# Under qemu, 32-bit readdir fails on ext4's large offsets, and Open MPI then finds no plugins. An
# overlay numbers a folder's entries itself if two of its layers have that folder.
PLUGIN_FOLDERS = ["openmpi/lib/openmpi3", "pmix2/lib/pmix"]


def modules_of(program: Path) -> list[Path]:
    """Without that of `starling simulate`, which is for a PC and would bring in SimGrid."""
    return sorted(path for path in program.parent.glob("modules/*.so") if "simul" not in path.name)


def is_on_mpich(program: Path) -> bool:
    return bool(re.search(r"NEEDED\s+libmpich", call("objdump", "-p", program)))


def packages_for(program: Path) -> list[str]:
    """The packages that this machine takes the program's libraries from."""
    binaries = [program, *modules_of(program)]
    needed = set(re.findall(r"(?m)^\s*NEEDED\s+(\S+)$", call("objdump", "-p", *binaries)))
    if not needed:
        raise ClusterError(f"{program} is not a build of starling")
    found = re.findall(r"(\S+) => (?:/usr)?(/\S+)", call("ldd", *binaries))
    # A package may name a file by either side of /lib -> /usr/lib, so some are not found.
    paths = {side + path for name, path in found if name in needed for side in ("", "/usr")}
    owners = subprocess.run(["dpkg-query", "--search", *paths], capture_output=True, text=True)
    libraries = set(re.findall(r"(?m)^([^: ]+)(?::\w+)?: /", owners.stdout))
    return sorted({*libraries, "mpich" if is_on_mpich(program) else "openmpi-bin", *ON_DEMAND})


def make_key(path: Path) -> str:
    """Returns the public half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
    return path.with_suffix(".pub").read_text().strip()


def inventory(plan: Plan) -> str:
    lines = ["all:", "  vars:", f"    ansible_user: {ADMIN}", "  children:"]
    for stack, names in plan.members().items():
        lines += [f"    {stack}:", "      hosts:"]
        for name in names:
            lines += [f"        {name}:", f"          ansible_host: {plan.address_of(name)}"]
    return "\n".join(lines) + "\n"


def host_file(plan: Plan) -> str:
    slots = ":1" if plan.program and is_on_mpich(Path(plan.program)) else " slots=1"
    return "".join(f"{name}{slots}\n" for name in plan.names)


def name_table(plan: Plan, names: list[str]) -> str:
    return "127.0.0.1 localhost\n" + "".join(f"{plan.address_of(name)} {name}\n" for name in names)


def meminfo(memory_mb: int) -> str:
    """A node that saw the host's memory would plan to use it. The figures do not follow its use."""
    sizes = dict.fromkeys(["MemTotal", "MemFree", "MemAvailable"], memory_mb << 10)
    sizes |= dict.fromkeys(["Buffers", "Cached", "SwapTotal", "SwapFree"], 0)
    return "".join(f"{label + ':':<16}{size:>8} kB\n" for label, size in sizes.items())


def furnish(plan: Plan, folder: Path, sources: list[str]) -> None:
    """Fills the PC's folder, each node's disk, and the layer `common` that all nodes share."""
    known_hosts = ""
    for name in plan.names:
        etc = folder / name / "disk/etc"
        write(etc / "hostname", name + "\n")
        write(etc / "hosts", f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        key = make_key(etc / "ssh/ssh_host_ed25519_key")
        known_hosts += f"{name},{plan.address_of(name)} {key}\n"

    common = folder / "common"
    write(folder / "meminfo", meminfo(plan.memory_mb))
    write(common / "etc/apt/sources.list", "\n".join(sources) + "\n")
    write(common / "etc/ssh/sshd_config.d/virtual.conf", "PasswordAuthentication no\n")
    control = "#!/usr/bin/python3 -I\n" + Path(__file__).with_name("control.py").read_text()
    for place in (common / "usr/local/bin", folder / PC / "bin"):
        write(place / "vcluster", control, 0o755)
    key = furnish_pc(plan, folder / PC, known_hosts)
    write(common / f"home/{ADMIN}/.ssh/authorized_keys", key + "\n")
    call("chown", "-R", "1000:1000", common / "home" / ADMIN)
    if plan.architecture == "armhf":
        for plugins in PLUGIN_FOLDERS:
            (common / "usr/lib/arm-linux-gnueabihf" / plugins).mkdir(parents=True)
    if plan.program:
        install_program(Path(plan.program), common)
        join_nodes(plan, folder, known_hosts)
        if plan.folder and is_on_mpich(Path(plan.program)):
            # Its mpirun insists on the head's folder on every node, where it may be empty.
            (common / plan.folder.lstrip("/")).mkdir(parents=True, exist_ok=True)
            if (common / "tmp").exists():
                (common / "tmp").chmod(0o1777)


def furnish_pc(plan: Plan, pc: Path, known_hosts: str) -> str:
    """Returns the key with which the PC logs in."""
    write(pc / "names", name_table(plan, [PC, *plan.names]))
    write(pc / "inventory.yml", inventory(plan))
    write(pc / "ssh/known_hosts", known_hosts)
    write(
        pc / "ssh/ssh_config",
        f"User {ADMIN}\nIdentityFile /etc/ssh/key\nIdentitiesOnly yes\n"
        "UserKnownHostsFile /etc/ssh/known_hosts\n",
    )
    return make_key(pc / "ssh/key")


def install_program(program: Path, root: Path) -> None:
    for source, folder in [(program, "usr/bin"), *((m, "usr/lib") for m in modules_of(program))]:
        target = root / folder / ("starling" if source == program else source.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(0o755)
    places = {"bench": "usr/share/starling/python", "starling": "usr/lib/python3/dist-packages"}
    for name, place in places.items():
        if (package := program.parent / "python" / name).is_dir():
            shutil.copytree(package, root / place / name)


def join_nodes(plan: Plan, folder: Path, known_hosts: str) -> None:
    """Lets root on any node run jobs on all of them."""
    common = folder / "common"
    key = make_key(common / "root/.ssh/id_ed25519")
    write(common / "root/.ssh/authorized_keys", key + "\n")
    os.chmod(common / "root", 0o700)
    write(common / "etc/ssh/ssh_known_hosts", known_hosts)
    write(common / "etc/starling/hosts", host_file(plan))
    write(common / "etc/starling/inventory.yml", inventory(plan))
    for name in plan.names:
        write(folder / name / "disk/etc/hosts", name_table(plan, plan.names))
