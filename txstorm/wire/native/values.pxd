cpdef bint is_scalar(value) noexcept
cpdef bint are_scalars(list values) noexcept
