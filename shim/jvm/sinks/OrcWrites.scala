package org.apache.spark.sql.execution.stoker

import java.time.{ZoneId, ZoneOffset}

import scala.util.Try

import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.InsertIntoHadoopFsRelationCommand
import org.apache.spark.sql.execution.datasources.orc.{OrcFileFormat, OrcOptions}

/** What the planner learns about a write of ORC. */
object OrcWrites {

  /** None for other formats, and for options that Spark will refuse. */
  def describe(command: InsertIntoHadoopFsRelationCommand, plan: SparkPlan): Option[OrcFacts] =
    Some(command.options).filter(_ => command.fileFormat.isInstanceOf[OrcFileFormat]).flatMap { options =>
      Try(new OrcOptions(options, plan.conf).compressionCodec).toOption.map { codec =>
        val keys = Seq.newBuilder[String]
        plan.session.sessionState.newHadoopConfWithOptions(options).getValByRegex("^(hive\\.exec\\.)?orc\\.").forEach((key, _) => keys += key)
        OrcFacts(codec, keys.result(), plan.session.sparkContext.isLocal && ZoneId.systemDefault.normalized == ZoneOffset.UTC)
      }
    }
}
