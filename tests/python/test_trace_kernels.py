"""Kernels' names, as their libraries give them."""

import pytest

from streamlap.trace.kernels import is_collective, shortened


@pytest.mark.parametrize(
    "name",
    [
        "ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>)",
        "mscclKernel_Sum_float_Simple_false(ncclDevComm*)",
        "void vllm::cross_device_reduce_1stage<__half, 2>(vllm::RankData*, int)",
        "void sglang::cross_device_reduce_2stage<__nv_bfloat16, 8>(sglang::RankData*)",
        "void (anonymous namespace)::all_reduce_one_shot_push_kernel<float, 8u, true>(Data)",
        "void quickreduce::allreduce_prototype_twoshot<AllReduceTwoshot<half>>(half const*)",
        "void flashinfer::trtllm_mnnvl_allreduce::oneshotAllreduceFusionKernel<8, half>(Params)",
        "void <unnamed>::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
        "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>(float**)",
        "void (anonymous namespace)::multimem_all_gather_kernel<16>(char*)",
        "c10d::symmetric_memory::barrier_kernel(unsigned int**, int, int, int, unsigned long)",
        "void deep_ep::internode_ll::dispatch<true, false, 7168>(void*, float*)",
        "void deep_ep::intranode::cached_notify_combine<8>(void**, int*)",
        "void deep_ep::elastic::hybrid_combine_impl<8>(void*)",
        "void dpsk::ep::internode::combine_ll<3, 10, 7168>(void*)",
        "void dpsk::ep::internode::notify_dispatch<false, 4>(int const*)",
        "_ZN7deep_ep9internode8dispatchILb0ELi8EEEvP4int4",
    ],
)
def test_collectives(name):
    assert is_collective(name)


@pytest.mark.parametrize(
    "name",
    [
        "void flash::flash_fwd_mla_combine_kernel<float, 512>(Params)",
        "void cutlass::device_kernel<cutlass::gemm::collective::CollectiveMma<4>>(Params)",
        "void at::native::reduce_kernel<512, 1, AllReduceOp<bool>>(Op)",
        "void at::native::_scatter_gather_elementwise_kernel<128, 4>(int)",
        "void deep_ep::layout::get_dispatch_layout<256, 32, 8>(long const*)",
        "void cdpsk::ep::CUB_200200_900_NS::DeviceScanKernel<Dispatch>(int*)",
        "triton_poi_fused_all_reduce_mul_0",
        "small_gather_kernel",
        "deepep_permute_triton_kernel",
        "dispatch",
    ],
)
def test_compute_kernels_with_such_words_in_their_names(name):
    assert not is_collective(name)


def test_a_name_loses_its_parameters_unless_they_tell_it_from_another():
    names = ["void (anonymous namespace)::sum<f(int)>(float*)", "scale(float*)", "scale(double*)"]
    assert shortened(names) == ["sum<f(int)>", "scale(float*)", "scale(double*)"]
