package org.apache.spark.sql.execution.stoker

import java.util.function.BiFunction

import org.apache.spark.sql.execution.stoker.Reflection._
import org.apache.spark.sql.types.{ArrayType, DataType, MapType, StructType}

/** The fields of an Iceberg schema. */
object IcebergFields {
  val File: Int = Int.MaxValue - 1
  private val Position: Int = Int.MaxValue - 2
  val Spec: Int = Int.MaxValue - 4
  val Partition: Int = Int.MaxValue - 5
  val RowId: Int = Int.MaxValue - 107
  val LastUpdate: Int = Int.MaxValue - 108
  private val FirstReserved = Int.MaxValue - 200
  private val NativeMetadata = Set(File, Position, Spec, Partition, RowId, LastUpdate)
  private val NativeTypes = "BOOLEAN INTEGER LONG FLOAT DOUBLE DECIMAL DATE TIMESTAMP STRING BINARY FIXED STRUCT LIST MAP".split(" ").toSet

  def id(field: AnyRef): Int = field.get[Int]("fieldId")

  private def typeOf(field: AnyRef) = field.get[AnyRef]("type")

  private def children(field: AnyRef): Seq[AnyRef] = if (typeOf(field).get[Boolean]("isNestedType")) typeOf(field).all("fields") else Nil

  /** At any depth. */
  def beneath(field: AnyRef): Seq[AnyRef] = children(field).flatMap(child => child +: beneath(child))

  def objection(column: AnyRef): Option[String] =
    if (id(column) >= FirstReserved) Some(s"the metadata column ${column.get[String]("name")}").filterNot(_ => NativeMetadata(id(column)))
    else (column +: beneath(column)).map(field => field -> typeOf(field).get[AnyRef]("typeId").asInstanceOf[Enum[_]].name).collectFirst {
      case (_, kind) if !NativeTypes(kind) => s"Iceberg's type ${kind.toLowerCase(java.util.Locale.ROOT)}"
      case (field, _) if children(field).nonEmpty && field.get[AnyRef]("initialDefault") != null => "a nested column with a default value"
    }

  /** Turns a value of an Iceberg type into Spark's. `library` is any object of Iceberg's. */
  def converter(library: AnyRef): BiFunction[AnyRef, AnyRef, AnyRef] = {
    val util = library.ofIceberg("spark.SparkUtil")
    val method = util.getMethod("internalToSpark", library.ofIceberg("types.Type"), classOf[AnyRef])
    (kind: AnyRef, value: AnyRef) => method.invoke(null, kind, value)
  }

  /** The entries of the table's name mapping for its columns, if it has one. */
  def mapping(table: AnyRef): Option[Seq[AnyRef]] =
    Option(table.get[java.util.Map[String, String]]("properties").get("schema.name-mapping.default")).map { json =>
      callStatic[AnyRef](table.ofIceberg("mapping.NameMappingParser"), "fromJson", json).get[AnyRef]("asMappedFields").all("fields")
    }

  /** `mapping` has the entries for the field and its siblings. */
  def facts(field: AnyRef, dataType: DataType, mapping: Option[Seq[AnyRef]]): FieldFacts = {
    val own = mapping.map(_.filter(_.get[AnyRef]("id") == Int.box(id(field))))
    val nested = own.map(_.flatMap(entry => Option(entry.get[AnyRef]("nestedMapping"))).flatMap(_.all("fields")))
    val types = dataType match {
      case t: StructType => t.map(_.dataType)
      case t: ArrayType => Seq(t.elementType)
      case t: MapType => Seq(t.keyType, t.valueType)
      case _ => Nil
    }
    FieldFacts(
      number = Some(id(field)),
      children = children(field).zip(types).map { case (child, kind) => facts(child, kind, nested) },
      aliases = own.map(_.flatMap(_.all("names")).map(_.toString).sorted),
      default = Values.ofValue(Option(field.get[AnyRef]("initialDefault")).map(converter(field).apply(typeOf(field), _)).orNull, dataType),
      required = field.get[Boolean]("isRequired"))
  }
}
