"""Off-screen slice and 3D views, drawn by Slicer's displayable managers and driven by its mouse handling."""

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

_open_views = []


def close_views():
    while _open_views:
        _open_views.pop().close()


class View:
    def __init__(self, factory, managers, size):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.OffScreenRenderingOn()
        self.window.SetMultiSamples(0)
        self.window.SetSize(size, size)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        _open_views.append(self)

    def picture(self):
        """RGB, with the top row first."""
        self.window.Render()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.window)
        capture.ReadFrontBufferOff()
        capture.Update()
        width, height = self.window.GetSize()
        return vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].copy()

    def close(self):
        self.managers.SetMRMLDisplayableNode(None)
        self.window.Finalize()


class SliceView(View):
    def __init__(self, name, size):
        super().__init__(
            slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(),
            [
                "vtkMRMLModelSliceDisplayableManager",
                "vtkMRMLSegmentationsDisplayableManager2D",
                "vtkMRMLMarkupsDisplayableManager",
            ],
            size,
        )
        self.logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName(name)
        self.node = self.logic.GetSliceNode()
        self.managers.SetMRMLDisplayableNode(self.node)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.image = vtk.vtkImageMapper()
        self.image.SetColorWindow(255)
        self.image.SetColorLevel(127.5)
        background = vtk.vtkActor2D()
        background.SetMapper(self.image)
        background.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(background)
        self.mouse = slicer.vtkMRMLSliceViewInteractorStyle()
        self.mouse.SetSliceLogic(self.logic)
        self.mouse.SetDisplayableManagers(self.managers)
        self.mouse.SetInteractor(self.interactor)

    def picture(self):
        self.image.SetInputConnection(self.logic.GetImageDataConnection())
        return super().picture()

    def pixel_of(self, point_ras):
        """From the view's lower left corner."""
        xy_to_ras = slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())
        return np.linalg.solve(xy_to_ras, [*point_ras, 1])[:2].round().astype(int)

    def move_mouse(self, point_ras):
        self.interactor.SetEventInformation(*self.pixel_of(point_ras))
        self.interactor.MouseMoveEvent()

    def grab(self, point_ras):
        self.picture()
        self.move_mouse(point_ras)
        self.interactor.LeftButtonPressEvent()

    def release(self):
        self.interactor.LeftButtonReleaseEvent()

    def drag(self, start_ras, end_ras):
        self.grab(start_ras)
        for point_ras in np.linspace(start_ras, end_ras, 4)[1:]:
            self.move_mouse(point_ras)
        self.release()

    def close(self):
        self.mouse.SetInteractor(None)
        super().close()


class ThreeDView(View):
    def __init__(self, size):
        super().__init__(
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(),
            [
                "vtkMRMLCameraDisplayableManager",
                "vtkMRMLViewDisplayableManager",
                "vtkMRMLModelDisplayableManager",
                "vtkMRMLSegmentationsDisplayableManager3D",
                "vtkMRMLMarkupsDisplayableManager",
            ],
            size,
        )
        self.managers.SetMRMLDisplayableNode(slicer.mrmlScene.GetSingletonNode("1", "vtkMRMLViewNode"))
