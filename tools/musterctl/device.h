/* `musterctl device`: speaks the device protocol, as dig does for DNS. */
#pragma once

/* argv[0] is "device". Parses its own options, and returns the exit status. */
int device_main(int argc, char **argv);
