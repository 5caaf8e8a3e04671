---
# Two stacks of four boards. Each board takes its name here as its host name.
all:
  vars:
    # The login that you made on the boards. It may use sudo.
    ansible_user: admin
    # To log in as the user starling, and copy files to it with scp:
    # starling_login_keys: ["{{ lookup('file', '~/.ssh/id_ed25519.pub') }}"]
  children:
    stack1:
      hosts:
        # The first board is the head, where you start jobs.
        node1: {ansible_host: 192.168.1.11}
        node2: {ansible_host: 192.168.1.12}
        node3: {ansible_host: 192.168.1.13}
        node4: {ansible_host: 192.168.1.14}
    stack2:
      hosts:
        node5: {ansible_host: 192.168.1.21}
        node6: {ansible_host: 192.168.1.22}
        node7: {ansible_host: 192.168.1.23}
        node8: {ansible_host: 192.168.1.24}
