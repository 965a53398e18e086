package org.apache.spark.sql.execution.stoker

import java.util.{Map => JMap}

import com.fasterxml.jackson.databind.JsonNode

import org.apache.spark.sql.catalyst.ProjectingInternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, EqualTo, Expression, GetStructField, If, Literal}
import org.apache.spark.sql.catalyst.util.RowDeltaUtils
import org.apache.spark.sql.connector.distributions.{ClusteredDistribution, OrderedDistribution}
import org.apache.spark.sql.connector.write.RequiresDistributionAndOrdering
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.v2.{ReplaceDataExec, V2ExistingTableWriteExec, WriteDeltaExec}
import org.apache.spark.sql.execution.stoker.IcebergWrite.Declined
import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types._

/** What Iceberg's writers would make of a command's rows. It is `Declined` if Stoker can't do the same. */
class IcebergWrite private (command: V2ExistingTableWriteExec) {
  private val write = command.write.asInstanceOf[RequiresDistributionAndOrdering]
  private val table = write.field[AnyRef]("table")
  private val output = command.query.output
  private val deltas = Some(command).collect { case own: WriteDeltaExec => own.projections }

  /** A write with deletes keeps most of its settings apart, under other names. */
  private def setting[T](name: String, withDeletes: String): T =
    if (deltas.isEmpty) write.field[T](name) else write.field[AnyRef]("context").field[T](withDeletes)

  private def static[T](owner: String, name: String, arguments: Any*): T =
    callStatic[T](write.ofIceberg(owner), name, arguments: _*)

  private val format = setting[AnyRef]("format", "dataFileFormat").toString
  if (format != "PARQUET") throw new Declined(s"an Iceberg write in the format $format")
  if (!table.call[AnyRef]("encryption").className.endsWith(".PlaintextEncryptionManager")) throw new Declined("an encrypted table")

  private def picked(projection: ProjectingInternalRow): List[Attribute] = projection.colOrdinals.toList.map(output)

  /** From Spark 4 on, a rewrite's rows have other columns too. */
  private val rewrites = Some(command).collect { case own: ReplaceDataExec if own.productArity > 3 => own.call[AnyRef]("projections") }
  private val metadata = deltas.flatMap(_.metadataProjection)
    .orElse(rewrites.map(_.call[Option[ProjectingInternalRow]]("metadataProjection").getOrElse(throw new Declined("a rewrite without metadata"))))
  private val data = deltas.map(_.rowProjection.toList).orElse(rewrites.map(own => List(own.call[ProjectingInternalRow]("rowProjection"))))
    .fold(output.toList)(_.flatMap(picked))

  private def where(operation: String, value: Expression): Expression =
    If(EqualTo(output.head, Literal(RowDeltaUtils.call[Int](s"${operation}_OPERATION"))), value, Literal(null, value.dataType))

  private val schema = Option(setting[AnyRef]("writeSchema", "dataSchema")).filter(_ => data.nonEmpty)
  private val schemaJson = schema.fold("""{"fields": []}""")(static[String]("SchemaParser", "toJson", _))
  private val declared = Json.read(schemaJson)

  /** Iceberg adds a row's lineage from its metadata, if the operation has any. */
  private val columns = data ++ (data.size until declared.get("fields").size).map { place =>
    val name = declared.get("fields").get(place).get("name").asText
    if (!IcebergWrite.Lineage(name)) throw new Declined("rows with other fields than the table's")
    metadata.fold[Expression](Literal(null, LongType)) { own =>
      where(if (deltas.isEmpty) "WRITE_WITH_METADATA" else "REINSERT", picked(own)(own.schema.fieldIndex(name)))
    }
  }

  private val stored = new IcebergFileSchema(declared, columns.map(_.dataType), static[String]("avro.AvroSchemaUtil", "makeCompatibleName", _))
  /** A footer has no count of NaN, and no bounds for long values. */
  private val measured = stored.leaves.filter(leaf => Seq(FloatType, DoubleType, StringType, BinaryType).contains(leaf.dataType))

  private val spec =
    if (deltas.isEmpty) table.call[JMap[Integer, AnyRef]]("specs").get(write.field[Integer]("outputSpecId")) else table.call[AnyRef]("spec")

  private val keys = schema.filter(_ => spec.call[Boolean]("isPartitioned")).toList.flatMap { own =>
    spec.all("fields").map(IcebergPartitions.value(_, own, { id =>
      val path = stored.leaves.find(_.id == id).getOrElse(throw new Declined("a partition by a column that is not written")).path
      path.tail.foldLeft[Expression](columns(path.head))(GetStructField(_, _))
    }))
  }

  private val deletes = deltas.map(own => new IcebergDeletes(own.rowIdProjection.schema, metadata.get.schema))
  private val deleted = deletes.toList.flatMap(_.columns(picked(deltas.get.rowIdProjection), picked(metadata.get))).map(where("DELETE", _))

  /** The command, for the files that this region encodes. */
  def over(region: SparkPlan): SparkPlan = {
    val (native, sink) = (region.asInstanceOf[StokerExec], new IcebergFiles(spec.call[Int]("specId"), keys.map(_.dataType), measured, deletes))
    native.region.check = { () =>
      val files = ExpectedFiles(output.toList, keys, FileRows(native, columns), measured.map(leaf => leaf.path -> leaf.dataType), exactKeys = true)
      new IcebergCheck(sink, files, deletes, deleted)
    }
    new TableWrite(sink).command(command, region)
  }

  private def facts(exported: Any => JsonNode): IcebergWriteFacts = {
    val settings = Map.newBuilder[String, String]
    for (properties <- Seq(table.call[JMap[String, String]]("properties"), write.field[JMap[String, String]]("writeProperties"))) {
      properties.forEach((key, value) => if (IcebergWrite.Settings.exists(key.startsWith)) settings += key -> value)
    }
    IcebergWriteFacts(
      schema = stored.schema.json,
      icebergSchema = schemaJson,
      fieldIds = stored.ids,
      measured = measured.map(_.path),
      columns = exported(columns),
      keys = exported(keys),
      deletes = exported(deleted),
      deletesByFile = deltas.isDefined && {
        val context = write.field[AnyRef]("context")
        context.call[Boolean]("useDVs") || context.field[Enum[_]]("deleteGranularity").name == "FILE"
      },
      distribution = write.requiredDistribution match {
        case _: ClusteredDistribution => "hash"
        case _: OrderedDistribution => "range"
        case _ => "none"
      },
      needlessKeys = if (table.call[AnyRef]("sortOrder").call[Boolean]("isUnsorted")) write.requiredOrdering.length else 0,
      compacts = write.toBatch.className.endsWith("$RewriteFiles"),
      targetBytes = setting[Long]("targetFileSize", "targetDataFileSize"),
      advisoryBytes = write.advisoryPartitionSizeInBytes,
      settings = settings.result())
  }
}

object IcebergWrite {
  class Declined(reason: String) extends Exception(reason)

  private val Known = Seq("SparkWrite", "SparkPositionDeltaWrite").map(Reflection.Iceberg + "spark.source." + _)
  private val Lineage = Set("_row_id", "_last_updated_sequence_number")
  private val Settings = Seq("write.parquet.", "parquet.", "zlib.")

  /** None for any other operator, and else the write or the reason to leave it to Iceberg. */
  def of(plan: SparkPlan): Option[Either[String, IcebergWrite]] = Some(plan).collect {
    case command: V2ExistingTableWriteExec if command.write.className.startsWith(Reflection.Iceberg) =>
      val write = command.write
      IcebergTable.unknownRelease(write).map(Left(_)).getOrElse {
        if (!Known.exists(write.sibling(_).isInstance(write))) Left(s"Iceberg's write ${write.className.stripPrefix(Reflection.Iceberg)}")
        else try Right(new IcebergWrite(command)) catch { case declined: Declined => Left(declined.getMessage) }
      }
  }

  def describe(write: Either[String, IcebergWrite], exported: Any => JsonNode): IcebergWriteFacts =
    write.fold(reason => IcebergWriteFacts(objection = Some(reason)), _.facts(exported))
}
