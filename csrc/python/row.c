/* nnedge._row: `predict` of one row or a small batch, the only call that does not go through cffi. Handing cffi two
   arrays, with the checks and the lock that it needs in Python, takes longer than LiteRT's whole call. So this reads
   the arrays itself, and keeps the GIL in place of a lock. Whatever is not plainly right, it leaves to Python. */
#include <Python.h>

#include "vector/kernels.h"

enum { WORK = 1 << 14, CACHE_LINE = 64 };
enum { BRIEF = 1 << 16 }; /* a batch of more multiplications must let other threads run */

static PyObject *ndarray, *empty, *float32, *float64; /* NumPy's */
static float direction;

static int open_rows(PyObject *array, Py_buffer *view, int flags, int most_axes, int width)
{
    if ((PyObject *)Py_TYPE(array) != ndarray) return 0; /* a subclass may have a mask */
    if (PyObject_GetBuffer(array, view, flags | PyBUF_ND | PyBUF_FORMAT) != 0) {
        PyErr_Clear();
        return 0;
    }
    const char *format = view->format;
    if (view->ndim >= 1 && view->ndim <= most_axes && view->shape[view->ndim - 1] == width &&
        (format[0] == 'f' || format[0] == 'd') && !format[1] && ((uintptr_t)view->buf & (view->itemsize - 1)) == 0)
        return 1;
    PyBuffer_Release(view);
    return 0;
}

static PyObject *new_rows(const Py_buffer *x, int width)
{
    PyObject *shape = x->ndim == 1 ? PyLong_FromLong(width) : Py_BuildValue("ni", x->shape[0], width);
    PyObject *type = x->itemsize == sizeof(double) ? float64 : float32;
    PyObject *rows = shape ? PyObject_CallFunctionObjArgs(empty, shape, type, NULL) : NULL;
    Py_XDECREF(shape);
    return rows;
}

static int run(const nn_mlp *net, const Py_buffer *x, const Py_buffer *y)
{
    float space[WORK + CACHE_LINE / sizeof(float)];
    float *work = space + -(uintptr_t)space % CACHE_LINE / sizeof(float);
    int doubles = x->itemsize == sizeof(double);
    if (net->busy || y->itemsize != x->itemsize || (x->ndim == 1 ? 4 * net->signal_count : net->work_count) > WORK)
        return 0;
    *NN_DIRECTION(net, work) = direction = 1.0f - direction;
    if (x->ndim == 1) return net->kernels->predict(net, x->buf, y->buf, doubles, work);
    if (x->shape[0] > BRIEF / net->weight_count) return 0;
    if (doubles) return nn_mlp_predict_doubles(net, x->buf, y->buf, (size_t)x->shape[0], work);
    return nn_mlp_predict_floats(net, x->buf, y->buf, (size_t)x->shape[0], work);
}

/* predict(address of an nn_mlp, x, out or None) gives the outputs, or None. */
static PyObject *predict(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    (void)module;
    const nn_mlp *net = count == 3 ? PyLong_AsVoidPtr(args[0]) : NULL;
    Py_buffer x, y;
    if (!net) return PyErr_Format(PyExc_TypeError, "predict takes an address, x and out");
    int axes = args[2] == Py_None ? 2 : 1, done = 0; /* a batch's `out` could overlap it */
    if (!open_rows(args[1], &x, 0, axes, net->inputs)) Py_RETURN_NONE;
    PyObject *out = args[2] == Py_None ? new_rows(&x, net->outputs) : Py_NewRef(args[2]);
    if (out && open_rows(out, &y, PyBUF_WRITABLE, axes, net->outputs)) {
        done = run(net, &x, &y);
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
