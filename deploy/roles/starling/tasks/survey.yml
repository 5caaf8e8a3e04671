---
- name: Check that the whole cluster takes part
  ansible.builtin.assert:
    that: starling_boards | difference(ansible_play_hosts) | length == 0
    fail_msg: >-
      {{ starling_boards | difference(ansible_play_hosts) | join(', ') }} would be left out.
      Run without --limit; to leave a board out, take it out of the inventory.
    quiet: true

- name: Check the board's Debian release
  ansible.builtin.assert:
    that: ansible_facts.distribution_release == starling_release
    fail_msg: >-
      {{ inventory_hostname }} runs {{ ansible_facts.distribution_release }}, and the package is for
      {{ starling_release }}. Flash an image of that release, or build the package on the board's
      and set starling_release.
    quiet: true

- name: Read the board's architecture
  ansible.builtin.command: dpkg --print-architecture
  register: starling_architecture
  changed_when: false
  check_mode: false

- name: Choose the package
  ansible.builtin.set_fact:
    starling_deb: "{{ starling_package | starling_deb(starling_architecture.stdout, checkout) }}"
  vars:
    checkout: "{{ role_path }}/../../.."

- name: Choose each board's name and interface  # noqa: run-once[task]
  ansible.builtin.set_fact:
    starling_nodes: "{{ starling_boards | starling_survey(hostvars) }}"
  run_once: true
