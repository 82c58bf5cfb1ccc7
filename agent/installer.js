// The Frida script. It lends the profiler a thread and a C compiler inside the program, and keeps nothing:
// what must outlive it goes into mappings that the profiler makes through `call`.

const kept = [];

rpc.exports = {
  resolve(names) {
    return names.map((name) => Module.findGlobalExportByName(name)?.toString() ?? "0");
  },

  call(address, values) {
    const target = new NativeFunction(ptr(address), "pointer", values.map(() => "pointer"), {
      exceptions: "propagate",
    });
    return target(...values.map((value) => ptr(value))).toString();
  },

  text(value) {
    kept.push(Memory.allocUtf8String(value));
    return kept.at(-1).toString();
  },

  // The offset of `dispatch`, and the position-independent code that holds it.
  compile(source) {
    const built = new CModule(source);
    const offset = (symbol) => symbol.sub(built.first_code).toInt32();
    return [offset(built.dispatch), built.first_code.readByteArray(offset(built.last_code))];
  },
};
