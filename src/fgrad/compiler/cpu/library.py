def write_library_call(call, frame, arena, pointers, machine):
    return None
