package org.apache.spark.sql.execution.stoker

import scala.util.Try

import org.apache.spark.sql.execution.datasources.parquet.ParquetUtils
import org.apache.spark.sql.types.{ArrayType, DataType, MapType, StructType, UserDefinedType}

/** Parquet's field ids, as Spark keeps them in a schema's metadata. */
object FieldIds {

  /** One for each column, or none if the schema has no ids. */
  def of(schema: StructType): Seq[FieldFacts] = if (ParquetUtils.hasFieldIds(schema)) within(schema, named = false) else Nil

  /** For a schema that has the files' own names. A field without an id is found by its name. */
  def orNames(schema: StructType): Seq[FieldFacts] = within(schema, named = true)

  private def within(dataType: DataType, named: Boolean): Seq[FieldFacts] = dataType match {
    case t: StructType => t.map { field =>
      val number = Some(field).filter(ParquetUtils.hasFieldId).flatMap(own => Try(ParquetUtils.getFieldId(own)).toOption)
      FieldFacts(number, within(field.dataType, named), name = Some(field.name).filter(_ => named && number.isEmpty))
    }
    case t: ArrayType => Seq(FieldFacts(None, within(t.elementType, named)))
    case t: MapType => Seq(t.keyType, t.valueType).map(part => FieldFacts(None, within(part, named)))
    case t: UserDefinedType[_] => within(t.sqlType, named)
    case _ => Nil
  }
}
