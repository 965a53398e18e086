package org.apache.spark.sql.execution.stoker

import java.util.{Collections, WeakHashMap}

import scala.util.{Success, Try}

import org.apache.spark.sql.catalyst.expressions.{ExpressionSet, Literal}
import org.apache.spark.sql.catalyst.planning.ScanOperation
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.{SparkPlan, SparkPlanner, SparkStrategy}
import org.apache.spark.sql.execution.datasources.{FileSourceStrategy, HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.stoker.Reflection._

/**
 * Makes the plans that Delta's `strategy` would. That one lists the whole table again for each scan, only to learn
 * whether any file has a deletion vector. A snapshot never changes, so here it is asked once.
 */
class DeltaVectorScans private (strategy: SparkStrategy) extends SparkStrategy {
  import DeltaVectorScans._

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
    case ScanOperation(_, _, _, scan: LogicalRelation) if mayHaveVectors(scan) =>
      Try(withoutDeletedRows(scan, scan.relation.asInstanceOf[HadoopFsRelation]).getOrElse(scan)) match {
        case Success(kept) => FileSourceStrategy(plan.transformUp { case _: LogicalRelation => kept })
        case _ => strategy(plan) // An error is Delta's to raise.
      }
    case _ => strategy(plan)
  }
}

object DeltaVectorScans {
  private val Always = Seq(Literal.TrueLiteral)
  /** For each snapshot, one of its files that have a vector. */
  private val examples = Collections.synchronizedMap(new WeakHashMap[AnyRef, Option[AnyRef]])

  def within(planner: SparkPlanner, query: LogicalPlan): SparkPlanner =
    if (!query.exists(PartialFunction.cond(_) { case scan: LogicalRelation => mayHaveVectors(scan) })) planner
    else new SparkPlanner(planner.session, planner.experimentalMethods) {
      override def strategies: Seq[SparkStrategy] = planner.strategies.map { own =>
        if (own.className == DeltaCalls.Package + "PreprocessTableWithDVsStrategy") new DeltaVectorScans(own) else own
      }
    }

  private def mayHaveVectors(scan: LogicalRelation): Boolean = PartialFunction.cond(scan.relation) {
    case files: HadoopFsRelation if files.location.className == DeltaCalls.Package + "stats.PreparedDeltaFileIndex" =>
      def isReadable = files.location.get[AnyRef]("protocol").call[Iterable[String]]("readerFeatureNames").exists(_ == "deletionVectors")
      files.fileFormat.className == DeltaTable.Format && Try(DeltaTable.isTested && isReadable).getOrElse(false)
  }

  /** Delta's own rewrite, which asks an index that knows the answer. The new scan keeps the index of `files`. */
  private def withoutDeletedRows(scan: LogicalRelation, files: HadoopFsRelation): Option[LogicalPlan] = {
    val chosen = files.location.get[AnyRef]("preparedScan")
    val filters = Seq("dataFilters", "partitionLikeDataFilters", "unusedFilters").map(_ -> ExpressionSet()) :+ ("partitionFilters" -> ExpressionSet(Always))
    val answer = chosen.copied(filters.toMap[String, AnyRef] + ("files" -> exampleIn(chosen.get[AnyRef]("scannedSnapshot")).toList))
    val index = files.location.copied(Map("preparedScan" -> answer))
    DeltaTable.module(DeltaCalls.Package + "ScanWithDeletionVectors").call[Option[LogicalPlan]]("dvEnabledScanFor", scan, files, files.fileFormat, index)
  }

  private def exampleIn(snapshot: AnyRef): Option[AnyRef] = Option(examples.get(snapshot)).getOrElse {
    val found = snapshot.call[AnyRef]("filesForScan", Always, false).get[Seq[AnyRef]]("files").find(_.get[AnyRef]("deletionVector") != null)
    examples.put(snapshot, found)
    found
  }
}
