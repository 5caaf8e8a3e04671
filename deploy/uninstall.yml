---
# Takes Starling off the boards of an inventory, or off those named by --limit.
- name: Remove Starling
  hosts: all
  become: true
  gather_subset: [min]
  vars:
    # These outrank ansible.cfg and the environment, which may be set up for other work.
    ansible_ssh_host_key_checking: true
    ansible_pipelining: true
  tasks:
    - name: Undo the set-up
      ansible.builtin.import_role:
        name: starling
        tasks_from: uninstall
