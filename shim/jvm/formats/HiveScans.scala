package org.apache.spark.sql.execution.stoker

import org.apache.spark.sql.catalyst.catalog.HiveTableRelation
import org.apache.spark.sql.execution.SparkPlan

/** Scans by Hive's own SerDes. Their class is known by name, since a Spark may be built without Hive. */
object HiveScans {

  /** A storage handler's rows may be in another system, and change from one read to the next. */
  def isOfFiles(plan: SparkPlan): Boolean =
    plan.getClass.getName == "org.apache.spark.sql.hive.execution.HiveTableScanExec" && plan.productIterator.exists {
      case relation: HiveTableRelation => !relation.tableMeta.properties.contains("storage_handler")
      case _ => false
    }
}
