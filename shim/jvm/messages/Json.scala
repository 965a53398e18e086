package org.apache.spark.sql.execution.stoker

import java.lang.reflect.{Constructor, ParameterizedType, Type}

import scala.reflect.{classTag, ClassTag}

import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import com.fasterxml.jackson.databind.node.{JsonNodeFactory, ObjectNode}

/** A case class that Python declares too, as a dataclass of the same name. In JSON its fields have Python's spelling. */
trait Message extends Product with Serializable

/** Jackson's Scala module keeps what it knows of a class under its name, and tasks may load these classes many times. */
object Json {
  private val mapper = new ObjectMapper
  private val nodes = JsonNodeFactory.instance

  private class Layout(val constructor: Constructor[_]) {
    val names: Array[String] = constructor.getParameters.map(_.getName.replaceAll("([A-Z])", "_$1").toLowerCase(java.util.Locale.ROOT))
    val types: Array[Type] = constructor.getGenericParameterTypes
  }

  private val layouts = new ClassValue[Layout] {
    override def computeValue(message: Class[_]): Layout = new Layout(message.getConstructors.head)
  }

  def apply(value: Any): JsonNode = value match {
    case null | None => nodes.nullNode
    case node: JsonNode => node
    case Some(inner) => apply(inner)
    case text: String => nodes.textNode(text)
    case flag: Boolean => nodes.booleanNode(flag)
    case number: java.math.BigInteger => nodes.numberNode(number)
    case number: Double => nodes.numberNode(number)
    case number: Number => nodes.numberNode(number.longValue)
    case message: Message => ofMessage(message)
    case pairs: Map[_, _] => obj(pairs.toSeq.map { case (key, item) => key.toString -> item }: _*)
    case items: Iterable[_] => items.foldLeft(nodes.arrayNode)((array, item) => array.add(apply(item)))
  }

  /** A plain loop, since a plan has thousands of these, and is exported before the JIT has compiled anything. */
  private def ofMessage(message: Message): ObjectNode = {
    val node = nodes.objectNode
    val names = layouts.get(message.getClass).names
    var index = 0
    while (index < message.productArity) {
      node.replace(names(index), apply(message.productElement(index)))
      index += 1
    }
    node
  }

  def obj(fields: (String, Any)*): ObjectNode = {
    val node = nodes.objectNode
    fields.foreach { case (name, value) => node.replace(name, apply(value)) }
    node
  }

  def write(value: Any): String = mapper.writeValueAsString(apply(value))

  def read(text: String): JsonNode = mapper.readTree(text)

  def parse[T <: Message: ClassTag](text: String): T = as[T](read(text))

  def as[T <: Message: ClassTag](node: JsonNode): T = built(node, classTag[T].runtimeClass).asInstanceOf[T]

  /** Scala erases the number in a `Seq` or an `Option`. In the messages that the bridge reads, it is an Int. */
  private def built(node: JsonNode, wanted: Type): Any = wanted match {
    case generic: ParameterizedType =>
      val inner = generic.getActualTypeArguments.head
      if (generic.getRawType == classOf[Option[_]]) Some(node).filterNot(_.isNull).map(built(_, inner))
      else Vector.tabulate(node.size)(index => built(node.get(index), inner))
    case _ if wanted == classOf[JsonNode] => node
    case _ if wanted == classOf[String] => node.asText
    case _ if wanted == classOf[Boolean] => node.asBoolean
    case _ if wanted == classOf[Long] => node.asLong
    case _ if wanted == classOf[Int] || wanted == classOf[Object] => node.asInt
    case message: Class[_] =>
      val layout = layouts.get(message)
      val fields = Array.tabulate[AnyRef](layout.names.length)(i => built(node.required(layout.names(i)), layout.types(i)).asInstanceOf[AnyRef])
      layout.constructor.newInstance(fields: _*)
  }
}
