---
starling_account_comment: Starling jobs
starling_marker: "# {mark} Starling: the playbook rewrites these lines"
starling_state: /var/lib/starling
starling_account: "{{ ansible_facts.getent_passwd.starling | default(none) }}"
starling_home: "{{ starling_account[4] if starling_account else '/home/starling' }}"
starling_boards: "{{ [starling_head] + groups['all'] | reject('equalto', starling_head) | list }}"
starling_node: "{{ starling_nodes[inventory_hostname] }}"
starling_apt: [apt-get, --yes, --quiet, --option, "DPkg::Lock::Timeout=600"]
starling_copy: "{{ starling_state }}/starling.deb"
starling_extras: "{{ starling_head_packages if inventory_hostname == starling_head else [] }}"
starling_wanted: >-
  {{ [starling_deb.checksum, 'starling ' ~ starling_deb.version]
     + (['starling'] + starling_extras) | map('regex_replace', '$', ' installed') | list }}
starling_settings: [.ssh/authorized_keys, .ssh/known_hosts, .ssh/config, .openmpi/mca-params.conf]
# What blockinfile returns for a file that is not there.
starling_no_such_file: 257
