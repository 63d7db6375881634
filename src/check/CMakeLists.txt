kilter_layer(check USES kilter_runtimes kilter_data kilter_inputs kilter_pairing kilter_result
                   PRIVATE kilter_probes kilter_proof kilter_explain kilter_tflite)
