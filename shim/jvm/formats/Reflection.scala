package org.apache.spark.sql.execution.stoker

import java.lang.reflect.InvocationTargetException

import org.apache.commons.lang3.reflect.{FieldUtils, MethodUtils}

/** Reaches the libraries of table formats, which the bridge is not compiled against. Private members count too. */
object Reflection {
  implicit class Reflected(private val owner: AnyRef) extends AnyVal {
    def className: String = owner.getClass.getName

    def field[T](name: String): T = FieldUtils.readField(owner, name, true).asInstanceOf[T]

    def call[T](name: String, arguments: Any*): T =
      unwrapped(MethodUtils.invokeMethod(owner, true, name, arguments.map(_.asInstanceOf[AnyRef]): _*))

    /** A class from the loader of this object's library. */
    def sibling(name: String): Class[_] = Class.forName(name, true, owner.getClass.getClassLoader)
  }

  def callStatic[T](owner: Class[_], name: String, arguments: Any*): T =
    unwrapped(MethodUtils.invokeStaticMethod(owner, name, arguments.map(_.asInstanceOf[AnyRef]): _*))

  private def unwrapped[T](call: => AnyRef): T =
    try call.asInstanceOf[T]
    catch { case error: InvocationTargetException => throw error.getCause }
}
