# A Wireshark of the same prefix loads every script in this folder.
install_data('muster.lua', install_dir: get_option('libdir') / 'wireshark/plugins')
