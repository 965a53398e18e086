package org.apache.spark.sql.execution.stoker

import scala.collection.mutable

import com.fasterxml.jackson.databind.JsonNode

import org.apache.spark.sql.execution.stoker.IcebergWrite.Declined
import org.apache.spark.sql.types._

/** A field of a plain type, in no list and no map. `path` has its column, and then its place in each struct. */
case class IcebergLeaf(id: Int, path: List[Int], dataType: DataType)

/** The schema of the files that Iceberg would write, from its JSON for it and the types that Spark's rows have. */
class IcebergFileSchema(declared: JsonNode, types: Seq[DataType], storedName: String => String) {
  private val met = mutable.ArrayBuffer.empty[Int]
  private val found = mutable.ArrayBuffer.empty[IcebergLeaf]

  /** With Iceberg's names and required fields. */
  val schema: StructType = struct(declared, types, Some(Nil))
  /** Each field's id, before those of its parts. */
  val ids: List[Int] = met.toList
  val leaves: List[IcebergLeaf] = found.toList

  private def struct(declared: JsonNode, types: Seq[DataType], path: Option[List[Int]]): StructType = {
    val fields = declared.get("fields")
    if (fields.size != types.size) throw new Declined("rows with other fields than the table's")
    StructType(types.toList.zipWithIndex.map { case (actual, place) =>
      val own = fields.get(place)
      val stored = field(own.get("id"), own.get("type"), actual, path.map(_ :+ place))
      StructField(storedName(own.get("name").asText), stored, !own.get("required").asBoolean)
    })
  }

  private def field(id: JsonNode, declared: JsonNode, actual: DataType, path: Option[List[Int]]): DataType = {
    def part(name: String, own: DataType) = field(declared.get(s"$name-id"), declared.get(name), own, None)
    def isOptional(name: String) = !declared.get(s"$name-required").asBoolean
    met += id.asInt
    (if (declared.isTextual) declared.asText else declared.get("type").asText, actual) match {
      case ("struct", t: StructType) if t.nonEmpty => struct(declared, t.map(_.dataType), path)
      case ("list", t: ArrayType) => ArrayType(part("element", t.elementType), isOptional("element"))
      case ("map", t: MapType) => MapType(part("key", t.keyType), part("value", t.valueType), isOptional("value"))
      case (name, _) if IcebergFileSchema.nameOf(actual).contains(name) =>
        path.foreach(found += IcebergLeaf(id.asInt, _, actual))
        actual
      case (name, _) => throw new Declined(s"a write of ${actual.typeName} to Iceberg's type $name")
    }
  }
}

object IcebergFileSchema {
  private val Names = Map[DataType, String](
    BooleanType -> "boolean", IntegerType -> "int", LongType -> "long", FloatType -> "float", DoubleType -> "double",
    DateType -> "date", TimestampType -> "timestamptz", TimestampNTZType -> "timestamp", StringType -> "string", BinaryType -> "binary")

  /** Of the type that Iceberg stores as the encoder stores this one. */
  private def nameOf(dataType: DataType): Option[String] = dataType match {
    case t: DecimalType => Some(s"decimal(${t.precision}, ${t.scale})")
    case t => Names.get(t)
  }
}
