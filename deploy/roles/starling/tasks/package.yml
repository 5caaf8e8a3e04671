---
# The apt module passes over another build of the same version, so apt-get is called directly, and
# the checksum of the package is kept to tell builds apart.
- name: Read what is installed
  ansible.builtin.shell: >-
    cat {{ starling_state }}/checksum;
    dpkg-query --show --showformat='${Package} ${db:Status-Status}\n${Package} ${Version}\n'
    starling {{ starling_extras | map('quote') | join(' ') }}
  register: starling_installed
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install or upgrade
  when: starling_wanted | difference(starling_installed.stdout_lines) | length > 0
  block:
    - name: Make a place for the package
      ansible.builtin.file:
        path: "{{ starling_state }}"
        state: directory
        mode: "0755"

    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ starling_deb.path }}"
        dest: "{{ starling_copy }}"
        mode: "0644"

    # One stale source fails the update, while the others may hold all that is needed.
    - name: Update the lists of packages
      ansible.builtin.command:
        argv: "{{ starling_apt + ['update'] }}"
      changed_when: true
      failed_when: false

    - name: Install the package and all that it depends on
      ansible.builtin.command:
        argv: "{{ starling_apt + ['install'] + options + [starling_copy] + starling_extras }}"
      vars:
        options: [--reinstall, --allow-downgrades, --no-install-recommends]
      environment:
        DEBIAN_FRONTEND: noninteractive
      changed_when: true

    - name: Note which build this is
      ansible.builtin.copy:
        content: "{{ starling_deb.checksum }}\n"
        dest: "{{ starling_state }}/checksum"
        mode: "0644"
