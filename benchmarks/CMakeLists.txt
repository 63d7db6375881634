add_library(peer_shim STATIC peer_shim.cc)
