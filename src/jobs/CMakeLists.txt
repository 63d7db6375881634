kilter_layer(jobs USES kilter_check kilter_bench kilter_convert
                  PRIVATE kilter_probes kilter_report kilter_engine_api OpenSSL::Crypto)
