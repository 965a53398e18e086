"""Every setting of DuckDB and every option of its Parquet reader, each with a value or a reason to need none.

A test fails when a release of DuckDB has one that is not here.
"""

import glob

import duckdb

from stoker.native.duckdb import profile
from stoker.native.engine import Bindings

# These can change an answer, or let data out. Some defaults come from the machine's locale.
PINNED = {
    "TimeZone": "'UTC'",
    "Calendar": "'gregorian'",
    "default_collation": "''",
    "default_order": "'ASC'",
    "default_null_order": "'NULLS_LAST'",
    "preserve_insertion_order": "true",
    "preserve_identifier_case": "'preserve_case'",
    "dialect_compatibility_mode": "'NONE'",
    "allow_parser_override_extension": "'DEFAULT'",
    "integer_division": "false",
    "ieee_floating_point_ops": "true",
    "disable_timestamptz_casts": "false",
    "order_by_non_integer_literal": "false",
    "scalar_subquery_error_on_multiple_rows": "true",
    "python_enable_replacements": "false",
    # Errors are told apart by their text.
    "errors_as_json": "false",
    "warnings_as_errors": "false",
    "max_execution_time": "0",
    "enable_logging": "false",
    # Parquet
    "binary_as_string": "false",
    "enable_geoparquet_conversion": "false",  # It rewrites the bytes of geometries.
    "parquet_can_have_nan": "true",
    "parquet_use_page_index": "true",  # No filter on a doubted column reaches the reader.
    "parquet_metadata_cache": "true",  # A file's name changes with its version.
    "validate_external_file_cache": "'VALIDATE_ALL'",
    "enable_external_file_cache": "false",
    "cache_local_files": "false",
    # Arrow
    "arrow_large_buffer_size": "false",
    "arrow_lossless_conversion": "false",
    "arrow_output_list_view": "false",
    "arrow_output_version": "'1.0'",
}
# The others, by the reason why they are not pinned here.
REVIEWED = {
    "the engine's to set, for its memory, threads and disk": """
        allocator_background_threads allocator_bulk_deallocation_flush_threshold allocator_flush_threshold
        async_threads block_allocator_memory external_threads max_memory max_streaming_buffer_size
        max_temp_directory_size operator_memory_limit pin_threads read_ahead_depth scheduler_process_partial
        temp_directory temp_file_encryption threads
    """,
    "set when the database is opened, or for each query": """
        allow_unsigned_extensions autoinstall_known_extensions autoload_known_extensions
        disable_database_invalidation disable_parquet_prefetching enable_profiling max_expression_depth
        tracked_metrics
        perfect_ht_threshold
    """,
    "a choice among ways to the same rows": """
        approximate_join_order_threshold disabled_optimizers dynamic_or_filter_threshold enable_optimizer
        late_materialization_max_rows merge_join_threshold nested_loop_join_threshold ordered_aggregate_threshold
        parquet_prefetch_column_gap prefer_range_joins prefetch_all_parquet_files
        standard_vector_size
    """,
    "for SQL that Stoker does not write": """
        asof_loop_join_threshold enable_macro_dependencies enable_view_dependencies explain_output file_search_path
        home_directory ignore_unknown_crs json_geometry_format pandas_analyze_sample
        partitioned_write_flush_threshold partitioned_write_max_open_files pivot_filter_threshold pivot_limit
        python_scan_all_frames show_behavior
    """,
    "the same in each new connection": "active_grammar_extensions current_dialect schema search_path",
    "for stored tables, and there are none": """
        access_mode auto_checkpoint_skip_wal_threshold checkpoint_on_detach checkpoint_threshold
        current_transaction_invalidation_policy debug_checkpoint_scan_sleep_ms default_block_size
        default_transaction_invalidation_policy disabled_compression_methods enable_fsst_vectors
        enable_optimistic_write force_compression fsync_mode geometry_minimum_shredding_size
        immediate_transaction_mode index_scan_max_count index_scan_percentage initial_column_segment_size
        max_vacuum_tasks storage_block_prefetch storage_compatibility_version variant_minimum_shredding_size
        wal_autocheckpoint_entries write_buffer_row_group_count write_buffer_row_group_memory_limit
        zstd_min_string_length
    """,
    "for the cache of files' bytes, which is off": """
        external_file_cache_local_max_block_size external_file_cache_remote_max_block_size
        external_file_cache_remote_min_block_size external_file_cache_request_sizing external_file_cache_spill
    """,
    "for networks, secrets and downloads, which only the JVM deals with": """
        allow_community_extensions allow_extension_repositories allow_extensions_metadata_mismatch
        allow_persistent_secrets allow_unredacted_secrets autoinstall_extension_repository
        custom_extension_repository custom_user_agent default_secret_storage duckdb_api enable_http_metadata_cache
        extension_directories extension_repository_directory http_client_pool_capacity http_proxy
        http_proxy_password http_proxy_username http_retry_quota_throttled http_retry_throttled_wait_ms password
        redact_http_logs secret_directory username
    """,
    "for confining the SQL of strangers": """
        allowed_configs allowed_directories allowed_paths disabled_filesystems enable_external_access
        lock_configuration
    """,
    "for logs, profiles and messages": """
        catalog_error_max_schemas disabled_log_types enable_progress_bar enable_progress_bar_print enabled_log_types
        log_query_path logging_level logging_mode logging_sink profiling_coverage profiling_output
        profiling_renderer_settings progress_bar_time
    """,
}
PINNED_OPTIONS = {
    "hive_partitioning": "false",  # Spark has given each file its partition's values.
    "union_by_name": "false",
    "filename": "false",
    "file_row_number": "false",
    "allow_empty": "false",
    "binary_as_string": "false",
    "can_have_nan": "true",  # Bounds leave NaN out.
    "utf8_validation": "'strict'",  # Spark keeps such bytes as they are, so it must take over.
    "int96_as": "'timestamp'",
    "maximum_files_for_stats": "0",
}
REVIEWED_OPTIONS = {
    "set for each scan": "path paths explicit_cardinality column_statistics",
    "for Hive's partitions, which are off": "hive_types hive_types_autocast",
    "for a schema other than the files' own": "schema bound_schema",
    "for encrypted files, which are left to Spark": "encryption_config debug_use_openssl",
    "of no effect on the rows": "compression parquet_version prefetch_strategy",
}


def pin(database: duckdb.DuckDBPyConnection) -> None:
    database.execute("; ".join(f"SET GLOBAL {name} = {value}" for name, value in PINNED.items()))


def for_query(bindings: Bindings, buffer_bytes: int) -> dict[str, str]:
    files = [file for files in bindings.files.values() for file in files]
    local = all(file.is_local for file in files)
    return {
        "enable_profiling": "'no_output'",
        "tracked_metrics": str(list(profile.METRICS)),
        "max_streaming_buffer_size": f"'{buffer_bytes}B'",
        # The kernel reads ahead already, and bytes that are fetched early leave the processor's cache.
        "disable_parquet_prefetching": str(local),
        # A remote file's name does not come again, and one with a wildcard loses the spelling that tells its version.
        "parquet_metadata_cache": str(local and not any(glob.has_magic(file.path) for file in files)),
    }
