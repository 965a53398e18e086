"""The rewrite rules, in the order in which they run. Each keeps a plan's rows and column types."""

from collections.abc import Callable

from stoker.rewrite.ir.plans import Plan
from stoker.rewrite.policy import Policy
from stoker.rewrite.rules.aggregate_alike_once import aggregate_alike_once
from stoker.rewrite.rules.aggregate_before_expand import aggregate_before_expand
from stoker.rewrite.rules.aggregate_before_join import aggregate_before_join
from stoker.rewrite.rules.aggregate_shared_rows_once import aggregate_shared_rows_once
from stoker.rewrite.rules.ask_spark_once import ask_spark_once
from stoker.rewrite.rules.bound_before_rank import bound_before_rank
from stoker.rewrite.rules.compare_with_extremes import compare_with_extremes
from stoker.rewrite.rules.distinct_before_join import distinct_before_join
from stoker.rewrite.rules.drop_implied_not_null import drop_implied_not_null
from stoker.rewrite.rules.group_before_sets import group_before_sets
from stoker.rewrite.rules.group_by_case import group_by_case
from stoker.rewrite.rules.group_by_codes import group_by_codes
from stoker.rewrite.rules.hold_guarded_arguments import hold_guarded_arguments
from stoker.rewrite.rules.keep_order_past_lists import keep_order_past_lists
from stoker.rewrite.rules.parse_once import parse_once
from stoker.rewrite.rules.reduce_by_semi_joins import reduce_by_semi_joins
from stoker.rewrite.rules.restore_distinct_aggregates import restore_distinct_aggregates
from stoker.rewrite.rules.share_reduced_scans import share_reduced_scans
from stoker.rewrite.rules.share_repeated_subplans import share_repeated_subplans
from stoker.rewrite.rules.skip_variants import skip_variants
from stoker.rewrite.rules.spell_out_null_checks import spell_out_null_checks

RULES: tuple[Callable[[Plan, Policy], Plan], ...] = (
    keep_order_past_lists,
    restore_distinct_aggregates,
    parse_once,
    skip_variants,
    ask_spark_once,
    spell_out_null_checks,
    drop_implied_not_null,
    compare_with_extremes,
    aggregate_before_expand,
    aggregate_before_join,
    distinct_before_join,
    aggregate_alike_once,
    group_by_case,
    group_by_codes,
    hold_guarded_arguments,
    group_before_sets,
    share_repeated_subplans,
    reduce_by_semi_joins,
    share_reduced_scans,
    aggregate_shared_rows_once,
    bound_before_rank,
)


def rewrite(plan: Plan, policy: Policy) -> Plan:
    for rule in RULES:
        rewritten = rule(plan, policy)
        if rewritten.types != plan.types:
            raise AssertionError(f"{rule.__name__} changed the types of a plan's columns")
        plan = rewritten
    return plan
