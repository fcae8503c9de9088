# The directory's other files are undeclared, so Snakemake never deletes the record of the splits.
rule export:
    input:
        f"{RESULTS}/library.csv",
    output:
        f"{RESULTS}/benchmark/benchmark.json",
    log:
        f"{RESULTS}/logs/export.log",
    benchmark:
        f"{RESULTS}/benchmarks/export.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_memory("export"),
        runtime=request_runtime("export"),
        mpi=NO_SRUN,
    params:
        foldcast=build_job_command,
        config=lambda wildcards, output: f"{RESULTS}/config.yaml",
        directory=subpath(output[0], parent=True),
        origin=lambda wildcards: hash_export_inputs(plan),
    shell:
        "{params.foldcast} {log:q} export {params.config:q} -o {params.directory:q}"


rule benchmark_train:
    input:
        f"{RESULTS}/benchmark/benchmark.json",
    output:
        f"{RESULTS}/entries/{{name}}.safetensors",
    log:
        f"{RESULTS}/logs/benchmark_train/{{name}}.log",
    benchmark:
        f"{RESULTS}/benchmarks/benchmark_train/{{name}}.tsv"
    wildcard_constraints:
        name=match_any(BENCHMARK_TRAININGS),
    priority: get_runtime_priority("benchmark_train")
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_memory("benchmark_train"),
        runtime=request_runtime("benchmark_train"),
        gpu=1 if execution.gpu else None,
        mpi=NO_SRUN,
    params:
        foldcast=build_job_command,
        spec=lambda wildcards: BENCHMARK_TRAININGS[wildcards.name].model_dump_json(),
        checkpointing=format_checkpoint_options,
        origin=lambda wildcards: hash_export_inputs(plan),
    shell:
        "{params.foldcast} {log:q} train-entry {params.spec:q} {input:q}"
        " {params.checkpointing:q} -o {output:q}"


rule score:
    input:
        manifest=f"{RESULTS}/benchmark/benchmark.json",
        networks=[f"{RESULTS}/entries/{name}.safetensors" for name in BENCHMARK_TRAININGS],
    output:
        report(f"{RESULTS}/entries/metrics.csv", category="Benchmark"),
    log:
        f"{RESULTS}/logs/score.log",
    benchmark:
        f"{RESULTS}/benchmarks/score.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=request_memory("score"),
        runtime=request_runtime("score"),
        mpi=NO_SRUN,
    params:
        foldcast=build_job_command,
        benchmark=subpath(input.manifest, parent=True),
        models=format_model_options,
        directory=subpath(output[0], parent=True),
        origin=hash_benchmark_entries,
    shell:
        "{params.foldcast} {log:q} score {params.benchmark:q} {params.models:q}"
        " -o {params.directory:q}"
