package org.apache.spark.sql.execution.stoker

import java.lang.reflect.{InvocationTargetException, Method}
import java.util.concurrent.ConcurrentHashMap

import org.apache.commons.lang3.ClassUtils
import org.apache.commons.lang3.reflect.{FieldUtils, MethodUtils}

/** Reaches the libraries of table formats, which the bridge is not compiled against. Private members count too. */
object Reflection {
  val Iceberg = "org.apache.iceberg."

  implicit class Reflected(private val owner: AnyRef) extends AnyVal {
    def className: String = owner.getClass.getName

    def field[T](name: String): T = FieldUtils.readField(owner, name, true).asInstanceOf[T]

    def call[T](name: String, arguments: Any*): T =
      unwrapped(MethodUtils.invokeMethod(owner, true, name, arguments.map(_.asInstanceOf[AnyRef]): _*))

    /** A method without arguments, which is looked up once. */
    def get[T](name: String): T = unwrapped(getters.get(owner.getClass).computeIfAbsent(name, getter(owner.getClass, _)).invoke(owner))

    /** The items of the Java collection that such a method gives. */
    def all(name: String): Seq[AnyRef] = get[java.util.Collection[AnyRef]](name).toArray.toVector

    /** Of a case class, with these values for the constructor's parameters of those names. */
    def copied(changes: Map[String, AnyRef]): AnyRef = {
      val names = owner.getClass.getConstructors.maxBy(_.getParameterCount).getParameters.toList.map(_.getName)
      require(changes.keys.forall(names.contains))
      construct[AnyRef](owner.getClass, names.map(name => changes.getOrElse(name, get[AnyRef](name))): _*)
    }

    /** A class from the loader of this object's library. */
    def sibling(name: String): Class[_] = Class.forName(name, true, owner.getClass.getClassLoader)

    def ofIceberg(name: String): Class[_] = sibling(Iceberg + name)
  }

  def callStatic[T](owner: Class[_], name: String, arguments: Any*): T =
    unwrapped(MethodUtils.invokeStaticMethod(owner, name, arguments.map(_.asInstanceOf[AnyRef]): _*))

  def construct[T](owner: Class[_], arguments: Any*): T = {
    val values = arguments.map(_.asInstanceOf[AnyRef])
    val fitting = owner.getDeclaredConstructors.find(own => ClassUtils.isAssignable(ClassUtils.toClass(values: _*), own.getParameterTypes, true))
    val constructor = fitting.getOrElse(throw new NoSuchMethodException(owner.getName))
    constructor.setAccessible(true)
    unwrapped(constructor.newInstance(values: _*).asInstanceOf[AnyRef])
  }

  private val getters = new ClassValue[ConcurrentHashMap[String, Method]] {
    override def computeValue(owner: Class[_]): ConcurrentHashMap[String, Method] = new ConcurrentHashMap
  }

  private def getter(owner: Class[_], name: String): Method = {
    val declared = Iterator.iterate[Class[_]](owner)(_.getSuperclass).takeWhile(_ != null).flatMap(_.getDeclaredMethods.iterator)
    val method = declared.find(own => own.getName == name && own.getParameterCount == 0).getOrElse(owner.getMethod(name))
    method.setAccessible(true)
    method
  }

  private def unwrapped[T](call: => AnyRef): T =
    try call.asInstanceOf[T]
    catch { case error: InvocationTargetException => throw error.getCause }
}
