"""Runs a benchmark as on a CPU with AVX2 alone: `python benchmarks/avx2.py benchmarks/matcher.py edge`.

ONNX Runtime has no switch for that. Like the other libraries, it asks the CPUID instruction. Linux can turn this
process's CPUID into a signal, and the handler here answers without AVX-512, VNNI and AMX. The code then runs natively.
It needs x86 Linux, with `cpuid_fault` among the flags in /proc/cpuinfo.
"""

import ctypes
import os
import runpy
import signal
import sys

from llvmlite import binding

ARCH_PRCTL, ARCH_SET_CPUID, SA_SIGINFO = 158, 0x1012, 4
CPUID = b"\x0f\xa2"
RAX, RBX, RCX, RDX, RIP = 18, 16, 19, 17, 21  # places in a ucontext_t, in words
NEWER_THAN_AVX2 = {  # by leaf and subleaf: the bits of EAX, EBX, ECX and EDX
    (7, 0): (0, 0xDC230000, 0x00005842, 0x03C0010C),
    (7, 1): (0xFFFFFFFF,) * 4,
}
ASK = """
define void @ask(i32 %leaf, i32 %subleaf, ptr %answer) {
    %all = call {i32, i32, i32, i32} asm sideeffect "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 %leaf, i32 %subleaf)
    store {i32, i32, i32, i32} %all, ptr %answer
    ret void
}
"""

binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.initialize_native_asmparser()
libc, machine = ctypes.CDLL(None), binding.Target.from_default_triple().create_target_machine()
compiler = binding.create_mcjit_compiler(binding.parse_assembly(ASK), machine)
ask = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32, ctypes.c_void_p)(compiler.get_function_address("ask"))


def allow_cpuid(is_allowed: bool) -> None:
    if libc.syscall(ARCH_PRCTL, ARCH_SET_CPUID, ctypes.c_long(is_allowed)):
        sys.exit("this machine cannot hide its instructions")


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_uint64))
def answer(number: int, _: int, context: ctypes.Array) -> None:
    if ctypes.string_at(context[RIP], len(CPUID)) != CPUID:
        os.abort()  # a real fault
    question, values = (context[RAX] % 2**32, context[RCX] % 2**32), (ctypes.c_uint32 * 4)()
    allow_cpuid(True)
    ask(*question, values)
    allow_cpuid(False)
    hidden = NEWER_THAN_AVX2.get(question, (0,) * 4)
    for register, value, bits in zip((RAX, RBX, RCX, RDX), values, hidden, strict=True):
        context[register] = value & ~bits
    context[RIP] += len(CPUID)


class Action(ctypes.Structure):
    _fields_ = (
        ("handler", type(answer)),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


if __name__ == "__main__":
    os.environ["NUMBA_CPU_NAME"] = "haswell"  # LLVM would take the rest from the CPU's model
    libc.sigaction(signal.SIGSEGV, ctypes.byref(Action(answer, flags=SA_SIGINFO)), None)
    allow_cpuid(False)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
    allow_cpuid(True)  # the handler ends with the interpreter
