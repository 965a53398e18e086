package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.plans.logical.{LocalRelation, LogicalPlan}
import org.apache.spark.sql.execution.LogicalRDD
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}

/** Delta runs Spark queries of its own log for each read and each commit. They are small, and none of the user's. */
object DeltaLogs {
  private val LogFiles = DeltaCalls.Package + "DeltaLogFileIndex"
  private val CachedStates = Seq("Delta Table State ", "Delta Source Snapshot ")
  /** Some columns of a list of files, and of a list of any actions. */
  private val Actions = Seq(Seq("partitionValues", "modificationTime", "dataChange"), Seq("add", "remove", "metaData", "protocol"))

  def isQuery(plan: LogicalPlan): Boolean = plan.exists {
    case stored: LogicalRelation => PartialFunction.cond(stored.relation) { case files: HadoopFsRelation => files.location.getClass.getName == LogFiles }
    case rows: LogicalRDD => isState(rows) || holdsActions(rows)
    case rows: LocalRelation => holdsActions(rows)
    case _ => false
  }

  /** Whether it is a snapshot that Delta has cached. */
  def isState(rows: LogicalRDD): Boolean = Option(rows.rdd.name).exists(name => CachedStates.exists(name.startsWith))

  private def holdsActions(leaf: LogicalPlan): Boolean = Actions.exists(_.forall(name => leaf.output.exists(_.name == name)))
}
