/* nnedge._row: `predict` of one row, the only call that does not go through cffi. Handing cffi two arrays, with the
   checks and the lock that it needs in Python, takes longer than LiteRT's whole call. So this reads the arrays
   itself, and keeps the GIL in place of a lock. Whatever is not plainly right, it leaves to Python. */
#include <Python.h>

#include "vector/kernels.h"

enum { WORK = 4096, CACHE_LINE = 64 };

static PyObject *ndarray, *empty, *float32, *float64; /* NumPy's */
static float direction;

static int open_row(PyObject *array, Py_buffer *view, int flags, int length)
{
    if ((PyObject *)Py_TYPE(array) != ndarray) return 0; /* a subclass may have a mask */
    if (PyObject_GetBuffer(array, view, flags | PyBUF_ND | PyBUF_FORMAT) != 0) {
        PyErr_Clear();
        return 0;
    }
    const char *format = view->format;
    if (view->ndim == 1 && view->shape[0] == length && (format[0] == 'f' || format[0] == 'd') && !format[1] &&
        ((uintptr_t)view->buf & (view->itemsize - 1)) == 0)
        return 1;
    PyBuffer_Release(view);
    return 0;
}

static PyObject *new_row(int length, int doubles)
{
    PyObject *count = PyLong_FromLong(length);
    PyObject *row = count ? PyObject_CallFunctionObjArgs(empty, count, doubles ? float64 : float32, NULL) : NULL;
    Py_XDECREF(count);
    return row;
}

/* predict(address of an nn_mlp, x, out or None) gives the outputs, or None. */
static PyObject *predict(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    (void)module;
    const nn_mlp *net = count == 3 ? PyLong_AsVoidPtr(args[0]) : NULL;
    Py_buffer x, y;
    if (!net) return PyErr_Format(PyExc_TypeError, "predict takes an address, x and out");
    if (4 * net->signal_count > WORK || !open_row(args[1], &x, 0, net->inputs)) Py_RETURN_NONE;
    int doubles = x.itemsize == sizeof(double), done = 0;
    PyObject *out = args[2] == Py_None ? new_row(net->outputs, doubles) : Py_NewRef(args[2]);
    if (out && open_row(out, &y, PyBUF_WRITABLE, net->outputs)) {
        float space[WORK + CACHE_LINE / sizeof(float)];
        float *work = space + -(uintptr_t)space % CACHE_LINE / sizeof(float);
        *NN_DIRECTION(net, work) = direction = 1.0f - direction;
        done = !net->busy && y.itemsize == x.itemsize && net->kernels->predict(net, x.buf, y.buf, doubles, work);
        PyBuffer_Release(&y);
    }
    PyBuffer_Release(&x);
    if (done || !out) return out;
    Py_DECREF(out);
    Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit__row(void)
{
    static PyMethodDef methods[] = {{"predict", (PyCFunction)(void (*)(void))predict, METH_FASTCALL, NULL}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nnedge._row", .m_size = -1, .m_methods = methods};
    PyObject *numpy = PyImport_ImportModule("numpy");
    int found = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
                (empty = PyObject_GetAttrString(numpy, "empty")) &&
                (float32 = PyObject_CallMethod(numpy, "dtype", "s", "f")) &&
                (float64 = PyObject_CallMethod(numpy, "dtype", "s", "d"));
    Py_XDECREF(numpy);
    return found ? PyModule_Create(&definition) : NULL;
}
