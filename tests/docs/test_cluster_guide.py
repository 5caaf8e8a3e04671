"""The inventory of the guide to boards, as Ansible reads it. No test here calls a board."""

import shutil

import pytest
from pages import blocks_of, type_in
from program import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("ansible"), reason="Ansible is not installed")

GUIDE = ROOT / "docs/guides/cluster.md"
INVENTORY, LOGIN_KEYS = (block.text for block in blocks_of(GUIDE) if block.language == "yaml")


def test_the_inventory_names_its_head_and_the_key_of_whoever_typed_it(tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_ed25519.pub").write_text("ssh-ed25519 AAAA me\n")
    (tmp_path / "boards.yml").write_text(INVENTORY.replace("admin\n", "admin\n" + LOGIN_KEYS))
    message = "{{ groups.all | first }} of {{ groups.all | length }}: {{ starling_login_keys[0] }}"
    command = f"ansible node4 -i boards.yml -m debug -a 'msg=\"{message}\"'"
    printed = type_in(tmp_path, command, HOME=str(tmp_path), LC_ALL="C.UTF-8").stdout
    assert '"node1 of 4: ssh-ed25519 AAAA me"' in printed


def test_an_inventory_that_ansible_cannot_read_fails_the_run(tmp_path):
    (tmp_path / "boards.yml").write_text("all:\n\tchildren:\n")
    (tmp_path / "run").symlink_to(ROOT / "run")
    printed = type_in(tmp_path, "./run deploy boards.yml 2>&1 || echo $?", LC_ALL="C.UTF-8").stdout
    assert "run: error: boards.yml lists no board" in printed and printed.endswith("\n2\n")
