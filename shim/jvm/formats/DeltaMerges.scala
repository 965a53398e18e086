package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan

/**
 * Delta's `MERGE` keeps its source in a local checkpoint, which only that statement reads. Unless one of its clauses
 * draws random numbers, nothing depends on that checkpoint's partitions or on the order of its rows.
 */
object DeltaMerges {
  private val Commands = DeltaCalls.Package + "commands."
  private val isLastDeterministic = ThreadLocal.withInitial[Boolean](() => false)

  /** Spark plans a statement in the thread that then runs it. */
  def note(query: LogicalPlan): Unit =
    if (query.getClass.getName == Commands + "MergeIntoCommand") isLastDeterministic.set(query.expressions.forall(_.deterministic))

  def takesAnyOrder: Boolean = isLastDeterministic.get && StackWalker.getInstance.walk[Boolean] {
    _.anyMatch(frame => frame.getClassName == Commands + "merge.MergeIntoMaterializeSource" && frame.getMethodName == "prepareMergeSource")
  }
}
