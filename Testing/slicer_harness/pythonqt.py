"""PySide6 behind PythonQt's rules: properties are attributes, and signals are connected by their C++ signature.

Where PythonQt would print a line and carry on, this raises.
"""

import inspect

from PySide6 import QtCore, QtGui, QtWidgets


def to_script(value):
    return QtObject(value) if isinstance(value, QtCore.QObject) else value


def to_qt(value):
    return value.native if isinstance(value, QtObject) else value


def scripted(function):
    # No keywords: PythonQt takes none for a method's parameters.
    return lambda *arguments: to_script(function(*map(to_qt, arguments)))


class QtObject:
    def __init__(self, native):
        object.__setattr__(self, "native", native)

    def __getattr__(self, name):
        if self.native.metaObject().indexOfProperty(name) >= 0:
            return to_script(self.native.property(name))
        method = getattr(self.native, name)
        if isinstance(method, QtCore.SignalInstance):
            raise AttributeError(f"connect {name} by its signature")
        return scripted(method)

    def __setattr__(self, name, value):
        meta = self.native.metaObject()
        if not meta.property(meta.indexOfProperty(name)).write(self.native, to_qt(value)):
            raise AttributeError(f"{meta.className()} has no property {name} that takes {value!r}")

    def connect(self, signature, slot):
        name, parameters = signature.removesuffix(")").split("(")
        if self.native.metaObject().indexOfSignal(signature.replace("vtkMRMLNode*", "PyObject")) < 0:
            raise AttributeError(f"{self.native.metaObject().className()} has no signal {signature}")
        # PythonQt passes as many of the signal's arguments as the slot has parameters, defaults or not.
        passed = min(len(inspect.signature(slot).parameters), len(parameters.split(",")) if parameters else 0)
        relays = [lambda: slot(), lambda first: slot(first), lambda first, second: slot(first, second)]
        getattr(self.native, name).connect(relays[passed])
        return True


class QtClass:
    def __init__(self, native):
        self.native = native

    def __call__(self, *arguments):
        return scripted(self.native)(*arguments)

    def __getattr__(self, name):
        member = getattr(self.native, name)
        return scripted(member) if inspect.isroutine(member) else member


def qt_member(name):
    """What `import qt` offers under this name."""
    for module in (QtCore, QtGui, QtWidgets):
        if name.startswith("Q") and hasattr(module, name):
            member = getattr(module, name)
            return QtClass(member) if isinstance(member, type) and issubclass(member, QtCore.QObject) else member
    raise AttributeError(f"module 'qt' has no attribute {name!r}")
