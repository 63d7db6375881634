kilter_layer(pairing USES kilter_runtimes PRIVATE kilter_data)
