net_dep = declare_dependency(
  link_with: static_library('net', 'arp_icmp.c', 'read.c', 'templates.c', 'write.c',
    include_directories: top),
  include_directories: top)
