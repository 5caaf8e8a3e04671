---
# Tells ./run deploy which package to make, in the file that starling_needs names. It changes no board.
- name: Ask the boards what they need
  hosts: all
  any_errors_fatal: true
  gather_facts: false
  vars:
    # This outranks ansible.cfg and the environment, which may be set up for other work.
    ansible_ssh_host_key_checking: true
  tasks:
    - name: Read the boards' systems
      ansible.builtin.import_role:
        name: starling
        tasks_from: system

    - name: Pass on the answer  # noqa: run-once[task]
      ansible.builtin.copy:
        content: "{{ 'given' if starling_package else starling_system.stdout }}\n"
        dest: "{{ starling_needs }}"
        mode: "0600"
      delegate_to: localhost
      vars:
        ansible_become: false
      run_once: true
      check_mode: false
      changed_when: false
