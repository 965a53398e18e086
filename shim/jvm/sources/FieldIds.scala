package org.apache.spark.sql.execution.stoker

import scala.util.Try

import org.apache.spark.sql.execution.datasources.parquet.ParquetUtils
import org.apache.spark.sql.types.{ArrayType, DataType, MapType, StructType, UserDefinedType}

/** Parquet's field ids, as Spark keeps them in a schema's metadata. */
object FieldIds {

  /** One for each column, or none if the schema has no ids. */
  def of(schema: StructType): Seq[FieldFacts] = if (ParquetUtils.hasFieldIds(schema)) within(schema) else Nil

  private def within(dataType: DataType): Seq[FieldFacts] = dataType match {
    case t: StructType => t.map(field => FieldFacts(Try(ParquetUtils.getFieldId(field)).toOption, within(field.dataType)))
    case t: ArrayType => Seq(FieldFacts(None, within(t.elementType)))
    case t: MapType => Seq(t.keyType, t.valueType).map(part => FieldFacts(None, within(part)))
    case t: UserDefinedType[_] => within(t.sqlType)
    case _ => Nil
  }
}
