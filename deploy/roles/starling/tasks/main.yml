---
- name: Survey the boards, and change nothing
  ansible.builtin.import_tasks: survey.yml

- name: Check the home folder
  ansible.builtin.import_tasks: links.yml

- name: Install the package
  ansible.builtin.import_tasks: package.yml

- name: Make the account for jobs
  ansible.builtin.import_tasks: account.yml

- name: Join the boards
  ansible.builtin.import_tasks: join.yml

- name: Try the cluster
  ansible.builtin.import_tasks: trial.yml
